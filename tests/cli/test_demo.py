import re
import shlex

import pandas as pd

from tests.support import wardflow


def test_the_demo_ends_with_a_report_an_explained_alert_and_commands_that_work(study, open_page, tmp_path):
    said = wardflow("demo", study).stdout
    assert f"Report: {study}/reports/latest/report.html" in said
    stay, hour, risk = re.search(r"Stay (\w+) alerted in hour (\d+), .* (\d+%):\n  \w", said).groups()
    assert stay in open_page(study / "alert.html").inner_text("body")
    for line in said.splitlines()[-2:]:
        wardflow(*shlex.split(line)[1:], cwd=tmp_path)
    row = pd.read_csv(tmp_path / "scores.csv").set_index(["stay_id", "hour"]).loc[stay, int(hour)]
    assert row["alert"] and f"{row['risk']:.0%}" == risk
