"""Faults that users have reported of other pipelines."""

import shutil

import pandas as pd
import pytest
from pydantic import ValidationError
from sklearn.metrics import roc_auc_score

from tests.support import answer, dvc_repro
from wardflow.core.errors import DataRefused
from wardflow.core.files import hash_tree, read_json
from wardflow.core.manifest import Source
from wardflow.core.splits import require_disjoint
from wardflow.core.workspace import Workspace
from wardflow.registry.published import read_summaries
from wardflow.registry.registry import Registry
from wardflow.registry.version_data import VersionData


def members(folder, model):
    version_data = VersionData(Registry.open(Workspace.open(folder)))
    return pd.read_parquet(
        version_data.checked(version_data.files(version_data.registry.resolve(model))["members.parquet"])
    )


def test_a_patient_in_two_splits_stops_registration_and_nobody_moves_between_versions(hospital):
    both = pd.concat(members(hospital / "study", model) for model in ("icu@1", "icu@2"))
    require_disjoint(both)
    with pytest.raises(DataRefused, match="1 patients are in more than one split"):
        require_disjoint(pd.concat([both, both[both["split"] == "test"].head(1).assign(split="train")]))


def test_a_summary_follows_from_its_stored_predictions_and_later_data_leave_it_alone(hospital):
    registry = Registry.open(Workspace.open(hospital / "study"))
    rows = pd.read_parquet(hospital / "study/data/icu/evaluate/predictions.parquet")
    assert registry.latest("icu").headline["auroc"] == pytest.approx(
        roc_auc_score(rows["label"], rows["risk"]), abs=5e-4
    )
    january = registry.resolve("icu@1")
    assert january.faults() == [] and january.results()["validate"]["found"] == 700


def test_the_counts_of_each_step_account_for_every_stay(hospital):
    results = read_summaries((hospital / "study/data/icu").iterdir())
    found, kept, set_aside = (results["validate"][key] for key in ("found", "kept", "set_aside"))
    assert (
        found == len(list((hospital / "export-as-it-was").rglob("*.psv"))) == kept + sum(set_aside.values())
    )
    cohort = pd.read_parquet(hospital / "study/data/icu/grid/cohort.parquet")
    assert len(cohort) == kept == len(members(hospital / "study", "icu@3")) + cohort["left_out"].notna().sum()


def test_configuration_is_frozen(hospital):
    params = Workspace.open(hospital / "study").params()
    with pytest.raises(ValidationError, match="frozen"):
        params.icu.task.not_features = ("lactate",)


def test_a_result_that_is_gone_from_disk_and_cache_is_made_again_the_same(supplied):
    before = hash_tree(supplied / "data/icu/ingest")
    for name in ("data/icu/ingest", "data/store", ".dvc/cache/files"):
        shutil.rmtree(supplied / name)
    dvc_repro(supplied, "icu_ingest")
    assert hash_tree(supplied / "data/icu/ingest") == before
    assert "was removed" in answer(supplied, "audit", "verify", code=4)["faults"][0]


def test_one_date_past_row_10_000_changes_the_sources_hash(tmp_path):
    digests = set()
    for last in ("2026-01-01", "2026-01-02"):
        (tmp_path / "export.csv").write_text("2026-01-01,80\n" * 20_000 + f"{last},80\n")
        Source.scan(tmp_path / "export.csv").save(tmp_path / last)
        digests.add(read_json(tmp_path / last / "summary.json")["sha256"])
    assert len(digests) == 2
