"""The pages of a hospital with a champion, a version that was rolled back and one that failed."""

import re
from pathlib import Path
from urllib.parse import unquote, urlparse

import pandas as pd
import pytest

from tests.support import command
from wardflow.core.workspace import Workspace
from wardflow.operations.pages.standing import day
from wardflow.operations.report import refresh_pages
from wardflow.registry.promotion import promote
from wardflow.registry.registry import Registry

PHONE = {"width": 390, "height": 844}


@pytest.fixture
def reports(hospital):
    return hospital / "study/reports"


def test_each_version_opens_with_its_verdict_its_status_and_the_date(hospital, reports, open_page):
    history = Registry.open(Workspace.open(hospital / "study")).history
    rolled_back = day(next(entry["time"] for entry in history if entry["event"] == "rolled back"))
    first, second, third = (open_page(reports / f"versions/icu/{number}/report.html") for number in (1, 2, 3))
    champion = first.inner_text(".verdict.good")
    assert f"In use again since {rolled_back}, after icu@2" in champion and "Dr Osei approved it" in champion
    assert f"rolled back on {rolled_back}, by Dr Osei" in second.inner_text(".verdict.bad")
    assert "Too many alerts on ward 4" in second.locator("section", has_text="Gate and approval").inner_text()
    failed = third.inner_text(".verdict.bad")
    assert "it failed its gate" in failed and "icu@1 is in use" in failed
    assert third.locator(".verdict li").count() > 0 and "NO" in third.locator("td b").all_inner_texts()
    # The rollback came after the last run. It renewed the latest report, which gives that stage nothing to do.
    assert open_page(reports / "latest/report.html").inner_text(".verdict") == failed
    assert command("dvc", "status", "--json", "report", cwd=hospital / "study").stdout.strip() == "{}"


def test_every_page_is_reached_from_the_list_and_leads_back(reports, open_page):
    seen, waiting = {}, [reports / "index.html", reports / "latest/report.html"]
    while waiting:
        if (path := waiting.pop()) not in seen:
            page = open_page(path)
            found = page.eval_on_selector_all("a:not([href^='#'])", "links => links.map(link => link.href)")
            seen[path] = {Path(unquote(urlparse(address).path)) for address in found}
            waiting += seen[path]
            page.close()
    assert seen.keys() == set(reports.rglob("*.html")) and len(seen) == 8
    assert all(
        reports / "index.html" in targets for path, targets in seen.items() if path.name != "index.html"
    )
    listing = open_page(reports / "index.html")
    assert listing.locator("td:nth-child(2):visible").all_inner_texts() == [
        "failed its gate",
        "rolled back",
        "champion",
    ]
    assert listing.locator("figure img").count() > 0


def test_a_phone_shows_the_answer_at_once_then_contents_and_whole_plots(reports, open_page):
    page = open_page(reports / "versions/icu/1/report.html")
    page.set_viewport_size(PHONE)
    answer = page.locator("header table").bounding_box()
    assert answer["y"] + answer["height"] < PHONE["height"]
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    assert (
        page.eval_on_selector_all("img", "all => Math.max(...all.map(image => image.x + image.width))") <= 390
    )
    page.click(".contents summary")
    page.click(".contents >> text=Net benefit")
    assert abs(page.locator("h3", has_text="Net benefit").bounding_box()["y"]) < 2


def test_the_first_screen_is_true_of_the_test_patients_and_names_no_code(hospital, reports, open_page):
    rows = pd.read_parquet(hospital / "study/data/icu/evaluate/predictions.parquet")
    by_stay = rows["stay_id"]
    is_case = rows["label"].groupby(by_stay).max() == 1
    in_time = (rows["alert"] & rows["hours_since_onset"].between(-12, 0, "left")).groupby(by_stay).any()
    page = open_page(reports / "latest/report.html")
    said = (
        r"Of 100 patients, about (\d+) .* finds (.+?) of them in time, and also alerts for (.+?) of the other"
    )
    cases, found, others = re.search(said, page.inner_text("header")).groups()

    def count(words, whole):
        return int({"few or none": 0, "all or nearly all": whole}.get(words, words))

    cases = int(cases)
    found, others = count(found, cases), count(others, 100 - cases)
    assert cases == pytest.approx(100 * is_case.mean(), abs=1000 / len(is_case))
    assert found / cases == pytest.approx(in_time[is_case].mean(), abs=0.15)
    assert others / (100 - cases) == pytest.approx(
        rows["alert"].groupby(by_stay).any()[~is_case].mean(), abs=0.07
    )

    text = page.inner_text("main")
    *_, tested, of_those = (
        page.locator("tr", has_text=re.compile(r"^\s*All")).first.locator("td").all_inner_texts()
    )
    assert (
        f"about {tested} patients" in text
        and f"About {tested} test patients, of whom about {of_those} are" in text
    )
    assert not re.search(r"\bCel\b|\[Hg\]|\w\.(mean|last|excess)\b|resp_rate|per 100 days", text)


def test_an_override_is_shown_and_a_damaged_version_stops_no_page(audited, open_page):
    place = Workspace.open(audited)
    (audited / "registry/icu/1/report.json").write_text("{}")
    promote(place, "icu@3", "Dr Osei", "A trial", override=True)
    refresh_pages(place)
    assert "OVERRIDE" in open_page(place.latest_report).inner_text(".verdict.bad")
    damaged = open_page(place.reports / "versions/icu/1/report.html").inner_text("header")
    assert "audit verify" in damaged and "icu@3 replaced it" in damaged


def test_one_version_is_no_trend(trained, open_page):
    listing = open_page(trained / "reports/index.html")
    assert listing.locator("img").count() == 0 and "No version is in use" in listing.inner_text(".verdict")
