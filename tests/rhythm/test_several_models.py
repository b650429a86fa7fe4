"""Several rhythm models through the stages, from one ingest."""

import numpy as np
import pandas as pd
import pytest

from tests.stages import run_stages
from tests.support import make_workspace
from wardflow.core.errors import DataRefused
from wardflow.core.workspace import Workspace
from wardflow.rhythm.synthetic import write_record
from wardflow.tasks.check import check_sources

RATES_BPM = {f"vt{number}": 130 + 4 * number for number in range(30)}


@pytest.fixture
def workspace(tmp_path):
    """Each patient has a window of sinus rhythm, and one of tachycardia at their own rate."""
    for name, rate_bpm in RATES_BPM.items():
        wave = np.sin(2 * np.pi * rate_bpm / 60 * np.arange(4000) / 250)
        write_record(tmp_path / "in" / name, wave, 250, [(0, "+", "(N"), (8, "+", "(VT")])
    section = {
        "source": {"format": "wfdb", "path": str(tmp_path / "in")},
        "contract": {"min_windows": 2},
        "labels": {"rapid_bpm": 152},
        "models": {"fast": {"labels": {"rapid_bpm": 200}}, "fastest": {"labels": {"rapid_bpm": 300}}},
    }
    return Workspace(make_workspace(tmp_path / "study", {"rhythm": section}))


def test_each_model_calls_its_own_tachycardias_shockable(workspace):
    with pytest.raises(DataRefused, match="2 or more shockable windows"):
        run_stages(workspace, "rhythm_measures", "fast_measures", "fastest_measures")
    for folder, rapid_bpm in (("rhythm", 152), ("rhythm/models/fast", 200)):
        windows = pd.read_parquet(workspace.data / folder / "measures/measures.parquet")
        shockable = set(windows.loc[windows["label"] == 1, "record_id"])
        assert shockable == {name for name, rate_bpm in RATES_BPM.items() if rate_bpm > rapid_bpm}


def test_check_shows_each_models_rhythms_and_refuses_one_alone(workspace):
    reports = check_sources(workspace)
    assert [name for name, report in reports.items() if report.refusal] == ["fastest"]
    assert ("slow ventricular tachycardia", 30, 30) in reports["fastest"].tables[-1].rows
    assert ("rapid ventricular tachycardia", 12, 12) in reports["fast"].tables[-1].rows
