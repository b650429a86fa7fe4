"""What users stored with a release opens, whole, in this one. The archives are synthetic, and never remade."""

import json
import re
import tarfile
from pathlib import Path

import pandas as pd
import pytest

import wardflow
from tests.privacy.published import unclassed
from wardflow.core.errors import DataRefused
from wardflow.core.files import read_json
from wardflow.operations.audit.lineage import show
from wardflow.operations.audit.pack import export_pack, pack_faults
from wardflow.operations.audit.tracing import trace_prediction
from wardflow.operations.audit.verify import verify
from wardflow.operations.backup import restore
from wardflow.operations.loading import LoadedModel
from wardflow.operations.report import write_report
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
