"""A branch that shared code has never heard of, with several models, through every shared command."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from tests.hospital import APPROVAL
from tests.support import REPOSITORY, answer, files_holding, set_params, stages_with, wardflow

TOY = Path(__file__).with_name("toy")


@pytest.fixture
def toy_code(tmp_path):
    """The environment of a copy of wardflow with one more package, one file of steps and one changed line."""
    package = shutil.copytree(REPOSITORY / "wardflow", tmp_path / "code" / "wardflow")
    shutil.copytree(TOY / "package", package / "toy")
    shutil.copy(TOY / "steps.py", package / "tasks" / "toy.py")
    listing = package / "core" / "branch.py"
    listing.write_text(listing.read_text().replace('"rhythm")', '"rhythm", "toy")'))
    return {"PYTHONPATH": str(package.parent)}


@pytest.mark.slow
def test_it_registers_gates_scores_audits_and_forgets_each_model_on_its_own(toy_code, tmp_path):
    random, study, export = np.random.default_rng(0), tmp_path / "study", tmp_path / "tests.csv"
    rows = pd.DataFrame({"record_id": [f"T{n:05}" for n in range(400)], "value": random.normal(size=400)})
    rows["patient_id"] = rows["record_id"].str.replace("T", "P")
    noisy = rows["value"] + random.normal(0, 0.5, 400)
    rows = rows.assign(ill=(noisy > 0) * 1, well=(noisy < -0.3) * 1, luck=random.integers(0, 2, 400))
    rows.to_csv(export, index=False)
    ask = partial(answer, study, **toy_code)

    wardflow("init", study, "--toy", f"csv={export}", **toy_code)
    models = {"home": {"label": "well"}, "dice": {"label": "luck"}, "absent": {"label": "nothing"}}
    gate = {"floors": {"auroc": 0.8}, "ceilings": {}}
    set_params(study, {"toy.models": models, "toy.gate": gate, "toy.promotion": "automatic"})
    refusals = {name: report["refusal"] for name, report in ask("check", code=3)["branches"].items()}
    assert refusals == {
        "toy": None,
        "home": None,
        "dice": None,
        "absent": "The export has no column nothing.",
    }
    first = ask("run", code=3)
    assert stages_with("failed", first) == {"absent_labels"}
    assert [name for name in first["stages"] if name.endswith("ingest")] == ["toy_ingest"]
    statuses = {version["model"]: version["status"] for version in ask("models")["models"]}
    assert statuses == {"toy@1": "champion", "home@1": "champion", "dice@1": "failed its gate"}
    assert "Toy model home@1" in (study / "reports/latest/report.html").read_text()

    for name, label in (("toy", "ill"), ("home", "well")):
        ask("score", name, export, "--out", study / f"data/scores/{name}.csv")
        scores = pd.read_csv(study / f"data/scores/{name}.csv")
        assert roc_auc_score(rows[label], scores["risk"]) > 0.9
        assert set(scores["outcome"]) == {f"the column {label}"}
    assert ask("audit", "prediction", scores["prediction_id"][7])["replay"]["matches"]
    assert [use["model"] for use in ask("audit", "patient", "P00007")["used_by"]] == list(statuses)
    assert ask("monitor", "home", export)["status"] == "no drift"
    ask("audit", "export", "home", "--out", tmp_path / "pack")

    set_params(study, {"toy.models": {"home": {"label": "well"}, "dice": {"label": "ill"}}})
    second = ask("run")
    assert second["registered"] == ["dice@2"] and not (study / "data/toy/models/absent").exists()
    others = {name for name in stages_with("ran", second) if not name.startswith("dice_")}
    assert others == {"stamp", "toy_manifest", "toy_gate", "home_gate", "report"}

    assert files_holding(["P00007"], study)
    assert ask("forget", "P00007", *APPROVAL)["versions"] == [*statuses, "dice@2"]
    assert files_holding(["P00007", "T00007"], study) == []
    ask("audit", "verify")
