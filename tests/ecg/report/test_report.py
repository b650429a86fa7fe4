import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from wardflow.core.files import read_json
from wardflow.ecg.report.data import sections
from wardflow.ecg.report.overview import answer
from wardflow.evaluation.binary import evaluate_binary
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


def test_the_first_screen_reads_each_label_at_one_false_alert_in_ten():
    rng = np.random.default_rng(0)
    label = np.arange(2000) < 500
    risk = expit(rng.normal(1.5 * label))
    judged = evaluate_binary(label, risk, np.arange(2000), resamples=5)
    text = "".join(answer({"labels": {"HYP": judged}, "patients": 2000}, "ptb-xl"))
    cases, found = re.search(r"Hypertrophy \(HYP\)</td><td>(\d+)</td><td>(\d+)%", text).groups()
    assert int(cases) == 25
    assert int(found) == pytest.approx(100 * np.mean(risk[label] > np.quantile(risk[~label], 0.9)), abs=1)
