"""What users stored with a release opens, whole, in this one. The archives are synthetic, and never remade."""

import json
import pkgutil
import re
import tarfile
from pathlib import Path

import pandas as pd
import pytest

import wardflow
from tests.hospital import APPROVAL
from tests.privacy.published import unclassed
from tests.stored.nightly import STAYS_A_NIGHT, write_night
from tests.support import answer, files_holding, set_params
from wardflow.core.errors import DataRefused
from wardflow.core.files import read_json
from wardflow.core.workspace import Workspace
from wardflow.operations.audit.lineage import show
from wardflow.operations.audit.pack import export_pack, pack_faults
from wardflow.operations.audit.tracing import trace_prediction
from wardflow.operations.audit.verify import verify
from wardflow.operations.backup import restore
from wardflow.operations.loading import LoadedModel
from wardflow.operations.report import write_report
from wardflow.operations.status import workspace_status
from wardflow.registry.published import publish
from wardflow.registry.registry import Registry


@pytest.mark.parametrize("release", ["0.1.0"])
def test_a_stored_workspace_verifies_scores_replays_and_reports(release, tmp_path):
    with tarfile.open(Path(__file__).with_name(f"{release}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    place = restore(str(tmp_path / "remote"), tmp_path / "study")
    registry, then = Registry.open(place), pd.read_csv(tmp_path / "scores.csv")
    assert verify(place).faults == [] and place.params().branches == ["icu", "ecg", "rhythm"]
    assert registry.statuses == {"icu@1": "champion", "ecg@1": "retired", "rhythm@1": "retired"}
    for version in registry.versions.values():
        LoadedModel(place, version)  # Raises unless the version's made-up inputs get their stored scores.
    now = wardflow.load(place.root, "icu").score(next(tmp_path.glob("*.psv")))
    given = now["not_scored"].isna()
    assert given.mean() > 0.9 and now["outcome"].str.startswith("sepsis").all()
    assert now["risk"][given].tolist() == pytest.approx(then["risk"][given].tolist(), abs=1e-4)
    for prediction_id in then["prediction_id"].iloc[[0, -1]]:
        assert trace_prediction(registry, prediction_id)["replay"]["matches"]
    (tmp_path / "ward").mkdir()
    stay = pd.read_csv(next(tmp_path.glob("*.psv")), sep="|").eval("Temp = Temp * 1.8 + 32")
    for number in range(8):
        stay.to_csv(tmp_path / f"ward/p{number}.psv", sep="|", index=False)
    with pytest.raises(DataRefused, match="Fahrenheit"):
        wardflow.load(place.root, "icu").score(tmp_path / "ward")
    assert verify(place).faults == []
    write_report(place, tmp_path / "report")
    export_pack(registry, "icu@1", tmp_path / "pack")
    assert (
        "rhythm@1" in (tmp_path / "report/report.html").read_text() and pack_faults(tmp_path / "pack") == []
    )
    latest, pack = read_json(tmp_path / "report/report.json"), read_json(tmp_path / "pack/report.json")
    for version in registry.versions.values():
        exact = read_json(version.folder / "report.json")
        assert (
            unclassed(version.branch, exact) == []
            and latest[version.branch]["results"] == publish(version.branch, exact) != exact
        )
    assert pack == latest["icu"]["results"]
    assert not re.search(r"\.\d{4}", json.dumps({**show(registry, "icu@1"), "threshold": None}))


@pytest.mark.slow
def test_a_workspace_with_increments_goes_on_to_its_next_version_and_a_second_model(tmp_path):
    with tarfile.open(Path(__file__).with_name("0.1.0-nightly.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    study, then = tmp_path / "study", pd.read_csv(tmp_path / "scores.csv")
    assert verify(Workspace.open(study)).faults == []
    assert "Retrain" in " ".join(workspace_status(Workspace.open(study))["needs_a_person"])
    write_night(tmp_path / "export", 2)
    set_params(study, {"icu.models": {"early": {"task": {"outcome": "table", "prediction_hour": 2}}}})
    assert answer(study, "run")["registered"] == ["icu@2", "early@1"]
    registry = Registry.open(Workspace.open(study))
    assert registry.statuses == {"icu@1": "former champion", "icu@2": "champion", "early@1": "champion"}
    assert workspace_status(Workspace.open(study))["needs_a_person"] == []
    assert len(pd.read_parquet(study / "data/icu/register/members.parquet")) == 3 * STAYS_A_NIGHT
    assert trace_prediction(registry, then["prediction_id"].iloc[0])["replay"]["matches"]
    write_night(tmp_path / "night", 1)
    now = wardflow.load(study, "icu@1").score(tmp_path / "night").set_index("stay_id")
    assert now.loc[then["stay_id"], "risk"].tolist() == pytest.approx(then["risk"].tolist(), abs=1e-6)
    assert answer(study, "forget", "P00160", *APPROVAL)["versions"] == ["icu@1", "icu@2", "early@1"]
    assert files_holding(["P00160", "S00160"], study) == [] == verify(Workspace.open(study)).faults


@pytest.mark.parametrize(
    "name",
    [
        *(f"wardflow.{name}" for name in ("cli", "config", "evaluation", "flows", "load", "methods.drvae")),
        *(f"wardflow.{name}" for name in ("operations", "registry", "reports", "tasks")),
        *(
            f"wardflow.methods.{name}"
            for name in ("DRVAE", "DensityClassifier", "GILClassifier", "LinearCorex")
        ),
        "wardflow.methods.corex.stability.cluster_stability",
        "wardflow.methods.density.em.fit_gaussians",
        "wardflow.methods.density.em.fit_lines",
        "wardflow.methods.density.modes.find_modes",
        "wardflow.methods.ecgnet.estimator.ECGNet",
        "wardflow.methods.gil.policy.PolicySettings",
        "wardflow.ecg.leads.Reason",
        "wardflow.ecg.signals.Signals",
        "wardflow.ecg.synthetic.write_archive",
        "wardflow.icu.grid.read_grids",
        "wardflow.icu.synthetic.write_hospital",
    ],
)
def test_the_python_names_in_the_released_docs_import(name):
    assert pkgutil.resolve_name(name)
