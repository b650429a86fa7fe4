"""Scores that an export holds, under icu.beside."""

import numpy as np
import pandas as pd
import pytest

from tests.icu.scoring import ward
from tests.stages import run_stages
from tests.support import ICU
from wardflow.config.document import parse_params, render_params
from wardflow.core.errors import ConfigError
from wardflow.core.files import read_json
from wardflow.core.forgotten import Forgotten
from wardflow.core.workspace import Workspace
from wardflow.icu.data.recorded_scores import recorded_scores
from wardflow.icu.data.spec import grid_spec
from wardflow.icu.sources.stored import ingest_for_scoring

SCORES = {
    "vendor": {"codes": ["RISK"], "group": "vital", "range": [0, 100]},
    "fired": {"codes": ["ALERT"], "group": "vital", "kind": "presence"},
    "twice": {"derive": {"variable": "vendor", "above": 50}},
}


def settings(beside, **task):
    source = {"format": "table", "path": ".", "tables": ward.TABLES}
    section = {"source": source, "variables": ward.VARIABLES | SCORES, "beside": beside, "task": task}
    return parse_params({"icu": section}).icu


def test_a_score_is_never_a_feature_whatever_the_task_permits():
    names = grid_spec(settings(["vendor"], permit=["vendor", "vital"])).variable_names
    assert {"vendor", "twice"}.isdisjoint(names) and "heart_rate" in names
    with pytest.raises(ConfigError, match=r"icu\.beside.*vendor"):
        grid_spec(settings(["vendr"]))


def test_a_score_counts_from_when_it_was_charted_for_as_long_as_it_is_valid(tmp_path):
    tables, config = ward.stays(2, 0), settings({"vendor": {"valid_hours": 2}, "fired": {}})
    times = tables["stays"]["in"][0] + pd.to_timedelta([1.5, 2.5, 6.5], "h")
    charted = pd.DataFrame(
        {"stay": "old000", "time": times, "code": ["RISK", "ALERT", "RISK"], "value": [10, 1, 60]}
    )
    export = ward.write(tmp_path / "export", tables | {"vitals": pd.concat([tables["vitals"], charted])})
    ingest_for_scoring(export, config, tmp_path / "ingested", Forgotten())
    rows = pd.DataFrame({"stay_id": ["old000"] * 7 + ["old001"], "hour": [*range(1, 8), 7]})
    vendor, fired = recorded_scores(tmp_path / "ingested", config, config.beside, rows)
    np.testing.assert_array_equal(vendor.score, [np.nan, 10, 10, 10, np.nan, np.nan, 60, np.nan])
    np.testing.assert_array_equal(fired.score, [0, 0, 1, 0, 0, 0, 0, 0])


@pytest.mark.slow
def test_the_pipeline_compares_its_model_with_the_score(tmp_path):
    tables = ward.stays(240, 0)
    charted = tables["stays"].assign(
        time=tables["stays"]["in"], code="RISK", value=50 * tables["outcomes"]["died"]
    )
    vitals = pd.concat([tables["vitals"], charted[list(tables["vitals"])]])
    export = ward.write(tmp_path / "export", tables | {"vitals": vitals})
    section = settings(["vendor"]).changed(ICU | {"source": {"path": str(export)}, "refit_studies": False})
    params = parse_params({"icu": section.model_dump(mode="json")})
    (tmp_path / "params.yaml").write_text(render_params(params), encoding="utf-8")
    run_stages(Workspace(tmp_path), "icu_evaluate")
    vendor = read_json(tmp_path / "data/icu/evaluate/summary.json")["beside"][0]
    # The score is the outcome itself, so a model that had seen it would be as good.
    assert vendor["name"] == "vendor" and vendor["figures"]["auroc"]["other"]["value"] == 1
    assert vendor["figures"]["auroc"]["difference"]["high"] < 0
