"""Several ECG models through the stages, from one ingest."""

import numpy as np
import pandas as pd
import pytest

from tests.privacy.published import unclassed
from tests.stages import run_stages
from tests.support import make_workspace
from wardflow.core.errors import DataRefused, WardflowError
from wardflow.core.files import hash_tree, read_json
from wardflow.core.workspace import Workspace
from wardflow.ecg.signals import Signals
from wardflow.tasks.check import check_sources

MODELS = {"wide": {"labels": {"only": ["WIDE_QRS"]}}, "strict": {"labels": {"min_cases": 500}}}


@pytest.fixture
def table(archive):
    """The archive's labels, of which the first ten rows leave ST_CHANGE empty."""
    table = pd.read_csv(archive / "labels.csv")
    table.loc[:9, "ST_CHANGE"] = np.nan
    table.to_csv(archive / "labels.csv", index=False)
    return table.set_index("record_id")


@pytest.fixture
def workspace(archive, table, tmp_path):
    section = {"source": {"format": "files", "path": str(archive)}, "models": MODELS}
    return Workspace(make_workspace(tmp_path / "study", {"ecg": section}))


def test_each_model_has_its_own_cohort_and_all_share_the_samples(workspace, table):
    with pytest.raises(DataRefused, match="Some label has 500 training ECGs"):
        run_stages(workspace, "ecg_signals", "wide_signals", "strict_signals")
    own, other = workspace.data / "ecg/signals", workspace.data / "ecg/models/wide/signals"
    every, wide = Signals(str(own)), Signals(other)
    assert (len(every.label_names), wide.label_names) == (3, ["WIDE_QRS"])
    assert set(wide.records["record_id"]) - set(every.records["record_id"]) == set(table.index[:10])
    for signals in (every, wide):
        np.testing.assert_array_equal(
            signals.labels, table.loc[signals.records["record_id"], signals.label_names]
        )
    shared = wide.records["record_id"].isin(every.records["record_id"]).to_numpy().nonzero()[0]
    np.testing.assert_array_equal(wide.crops(shared, 0, 1000), every.crops(range(len(every)), 0, 1000))
    assert {path.parent.name for path in (workspace.data / "ecg").rglob("*.int16")} == {"validate"}
    results = {path.parent.name: read_json(path) for path in own.parent.glob("*/summary.json")}
    assert "labels" in results and unclassed("ecg", results) == []


def test_a_store_changes_with_its_samples_and_never_reads_those_of_another_export(workspace, archive):
    folder = workspace.data / "ecg/signals"
    run_stages(workspace, "ecg_signals")
    before = hash_tree(folder)
    path = archive / "records/ecg000000.dat"
    (-np.fromfile(path, "<i2")).tofile(path)
    run_stages(workspace, "ecg_validate")
    with pytest.raises(WardflowError, match="run its `signals` stage again"):
        Signals(folder)[0]
    run_stages(workspace, "ecg_signals")
    assert hash_tree(folder) != before and Signals(folder)[0].shape == (12, 1000)


def test_check_shows_each_models_labels_and_refuses_one_alone(workspace):
    reports = check_sources(workspace)
    assert [name for name, report in reports.items() if report.refusal] == ["strict"]
    assert {name: len(report.tables[-1].rows) for name, report in reports.items()} == {
        "ecg": 3,
        "wide": 1,
        "strict": 0,
    }
