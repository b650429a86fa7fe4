import pandas as pd
import pytest

import wardflow
from tests.support import answer, command, dvc_repro, files_holding, set_params
from wardflow.core.errors import ConfigError
from wardflow.core.files import hash_tree
from wardflow.core.workspace import Workspace
from wardflow.flows.new_data import score
from wardflow.operations.audit.tracing import trace_prediction
from wardflow.operations.removal import retire
from wardflow.registry.registry import Registry
from wardflow.registry.version_data import VersionData


def test_retire_frees_what_only_that_version_held(audited):
    place = Workspace.open(audited)
    version_data = VersionData(Registry.open(place))
    first, second, third = (set(version_data.blobs(version)) for version in version_data.registry.of("icu"))
    with pytest.raises(ConfigError, match="is the champion"):
        retire(place, "icu@1", "Me", "Old")
    answer(audited, "retire", "icu@2")
    assert second - first - third and all(
        version_data.cache.fault(blob) == "removed" for blob in second - first - third
    )
    (removal,) = answer(audited, "audit", "verify")["authorised_removals"]
    assert "the data of icu@2" in removal
    assert "retired" in answer(audited, "audit", "reproduce", "icu@2", code=2)["error"]


def test_dvc_gc_keeps_every_versions_data(audited, tmp_path):
    (audited / "dvc.lock").unlink()
    command("dvc", "gc", "--workspace", "--force", cwd=audited)
    assert answer(audited, "audit", "verify")["intact"]
    version_data = VersionData(Registry.open(Workspace.open(audited)))
    version_data.check_out(version_data.registry.resolve("icu@3"), ["ingest"], tmp_path)
    assert hash_tree(tmp_path / "ingest") == hash_tree(audited / "data/icu/ingest")


def test_a_forgotten_patient_is_nowhere_and_does_not_come_back(audited, hospital, tmp_path):
    january = pd.read_csv(hospital / "january.csv").dropna(subset="risk")
    patient = january["stay_id"].min()
    theirs, others = (
        january[mask]["prediction_id"].iloc[-1]
        for mask in (january["stay_id"] == patient, january["stay_id"] != patient)
    )
    set_params(audited, {"icu.scoring.path": str(hospital / "ward")})
    assert score(audited).exit_code == 0
    answer(audited, "backup", tmp_path / "remote")
    assert files_holding([patient], audited) and files_holding([patient], tmp_path / "remote")

    done = answer(audited, "forget", patient, "--by", "Privacy office", "--reason", f"{patient} withdrew")
    assert (done["versions"], done["prediction_batches"]) == (["icu@1", "icu@2", "icu@3"], 2)
    answer(audited, "backup", tmp_path / "remote")
    assert files_holding([patient], audited, tmp_path / "remote") == []
    assert "removed a patient" in answer(audited, "audit", "verify")["authorised_removals"][0]
    registry = Registry.open(Workspace.open(audited))
    assert trace_prediction(registry, others)["replay"]["matches"]
    with pytest.raises(ConfigError, match="forgotten"):
        trace_prediction(registry, theirs)

    set_params(audited, {"icu.source.path": str(hospital / "export-as-it-was")})
    dvc_repro(audited, "icu_ingest")
    assert patient not in set(wardflow.load(audited, "icu").score(hospital / "ward")["stay_id"])
    assert files_holding([patient], audited) == []
    (audited / "data/forgotten.json").unlink()
    assert answer(audited, "audit", "verify", code=4)["faults"] == ["data/forgotten.json was removed"]
