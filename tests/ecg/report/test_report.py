import pandas as pd

from wardflow.core.files import read_json
from wardflow.ecg.report.data import sections
from wardflow.reports.page import Chapter, render_page


def test_the_sections_count_the_cohort_hide_small_groups_and_keep_names_as_text(archive, prepare, open_page):
    table = pd.read_csv(archive / "labels.csv")
    table.rename(columns={"WIDE_QRS": "<img src=x>"}).to_csv(archive / "labels.csv", index=False)
    work = prepare(archive)
    results = {path.parent.name: read_json(path) for path in work.glob("*/summary.json")}
    (work / "page.html").write_text(
        render_page("Data", [Chapter("ECG", sections(results))]), encoding="utf-8"
    )
    page = open_page(work / "page.html")
    assert page.locator("table").first.locator("td").last.inner_text() == "117"
    assert page.locator("tr", has_text="<img src=x>").locator("td").last.inner_text() == "too few to show"
    assert page.locator("figure img").evaluate("image => image.naturalWidth") > 0
