"""Two outcomes of one export, through the command line."""

import pytest

from tests.icu.scoring import ward
from tests.support import ANY_MODEL, ICU, answer, make_workspace, set_params, stages_with
from wardflow import load
from wardflow.core.workspace import Workspace
from wardflow.registry.registry import Registry

AKI = {
    "holds": "outcomes",
    "name": "outcomes",
    "columns": {"stay": "stay", "label": "aki", "onset": "aki_at"},
}


def stages_that_ran(study, **options):
    return stages_with("ran", answer(study, "run", **options))


@pytest.mark.slow
def test_one_run_gives_two_champions_and_a_change_to_one_reruns_nothing_of_the_other(tmp_path):
    export = ward.write(tmp_path / "export", ward.stays(200, 0))
    section = ICU | {
        "source": {"format": "table", "path": str(export), "tables": ward.TABLES | {"aki": AKI}},
        "variables": ward.VARIABLES,
        "task": {"hourly": True, "tables": ["outcomes"]},
        "models": {"kidney": {"task": {"hourly": True, "tables": ["aki"]}}},
        "ship": "trees",
        "refit_studies": False,
        "gate": ANY_MODEL,
        "promotion": "automatic",
    }
    study = make_workspace(tmp_path / "study", {"icu": section})
    assert {name for name in stages_that_ran(study) if name.endswith("_ingest")} == {"icu_ingest"}
    registry = Registry.open(Workspace.open(study))
    assert [registry.champion(model).name for model in ("icu", "kidney")] == ["icu@1", "kidney@1"]
    today = ward.write(tmp_path / "today", ward.stays(10, 1, today=True))
    death, kidney = (load(study, model).score(today)["risk"] for model in ("icu", "kidney"))
    assert (death - kidney).abs().max() > 0.1

    set_params(study, {"icu.models.kidney.task.horizon_hours": 8})
    ran = stages_that_ran(study, code=4)  # The gate compares no versions with different horizons.
    assert "kidney_labels" in ran
    assert {name for name in ran if name.startswith("icu_")} <= {"icu_manifest", "icu_gate"}
