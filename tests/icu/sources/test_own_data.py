"""The newcomer's page, run as it is written."""

import re

import pandas as pd
import pytest
import yaml

from tests.forked import warm_stages
from tests.icu.hospital import merged, save, ward
from tests.support import ICU, REPOSITORY, command


@pytest.mark.slow
def test_the_page_leads_from_a_csv_to_scores(tmp_path):
    page = (REPOSITORY / "docs" / "own-data.md").read_text()
    stays, events = ward(600, hours=14)
    save(tmp_path / "export", stays=stays, events=events.replace({"code": {"HR": "PULS01"}}))
    assert ",".join(events.columns) in page
    params, printed = tmp_path / "study" / "params.yaml", []
    small_models = {name: ICU[name] for name in ("trees", "gil", "corex")}
    for language, text in re.findall(r"```(sh|yaml)\n(.*?)```", page, re.DOTALL):
        if language == "sh":
            printed.append(command("sh", "-ec", text, cwd=tmp_path, **warm_stages()).stdout)
        else:
            edited = merged(yaml.safe_load(params.read_text()), yaml.safe_load(text))
            params.write_text(yaml.safe_dump(merged(edited, {"icu": small_models})))
    assert "PULS01" in printed[1] and "PULS01" not in printed[2]
    scores = pd.read_csv(tmp_path / "scores.csv", dtype={"stay_id": str}).merge(
        stays, on="stay_id", suffixes=("_words", "")
    )
    assert len(scores) == len(stays) and set(scores["hour"]) == {12}
    well, ill = scores.groupby("outcome")["risk"].mean()
    assert ill > well
