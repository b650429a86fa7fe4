"""The examples of docs/own-models.md, from a first run to an audit."""

import numpy as np
import pandas as pd
import pytest

import wardflow as library
from tests.hospital import APPROVAL
from tests.own.examples import FEATURE, REGRESSION, write_modules
from tests.stages import run_stages
from tests.support import ANY_MODEL, answer, make_workspace, set_params, wardflow
from wardflow.core.errors import ConfigError
from wardflow.core.workspace import Workspace
from wardflow.icu.synthetic import write_hospital
from wardflow.operations.backup import backup, restore
from wardflow.operations.portable.export import export_model
from wardflow.operations.portable.verify import verify_model_file
from wardflow.operations.validation import validation_figures
from wardflow.registry.registry import Registry
from wardflow.tasks.check import check_sources
from wardflow.tasks.icu import validation_rows
from wardflow.tasks.table import stage_table, upstream

TINY = {
    "gate": ANY_MODEL,
    "trees": {"bags": 1, "rounds": 5},
    "gil": {"epochs": 1, "hidden_units": 2},
    "corex": {"n_factors": 2, "resamples": 2},
    "refit_studies": False,
    "ship": "classifier",
}


@pytest.mark.slow
def test_a_version_keeps_its_code_while_another_is_tried(tmp_path):
    write_hospital(export := tmp_path / "export", stays=200)
    icu = {"source": {"path": str(export)}, **TINY, **REGRESSION["icu"], **FEATURE["icu"]}
    study = make_workspace(tmp_path / "study", {"split": {"validation": 0.5}, "icu": icu})
    write_modules(study)
    source = (study / "my_features.py").read_text()
    assert answer(study, "run")["registered"] == ["icu@1"]
    wardflow("-C", study, "promote", "icu@1", *APPROVAL)
    stay, champion = min(export.rglob("*.psv")), library.load(study, "icu")
    before = champion.score(stay)
    assert "own:my_features.py" in champion.version.record()["stages"]["icu_features"]["code"]
    assert "LogisticRegression" in (champion.version.folder / "report.html").read_text()

    file = export_model(champion, tmp_path / "own.wardflow")["out"]
    with pytest.raises(ConfigError, match=r"my_features.*--allow-code"):
        library.load(file)
    assert "my_features" in str(verify_model_file(tmp_path / "own.wardflow").warnings)
    wardflow("score", file, stay, "--out", tmp_path / "own.parquet", "--allow-code")
    np.testing.assert_array_equal(pd.read_parquet(tmp_path / "own.parquet")["risk"], before["risk"])

    history = len(Registry.open(Workspace(study)).history)
    printed = wardflow("-C", study, "run", "icu_select").stdout
    assert "classifier (chosen)" in printed and "icu@1" in printed and "Report" not in printed
    assert len(Registry.open(Workspace(study)).history) == history

    (study / "my_features.py").write_text(source.replace("shift(window_h)", "shift(-window_h)"))
    assert "'pulse_ratio' looks ahead" in check_sources(Workspace(study))["icu"].refusal
    table = stage_table(Workspace(study).params())
    assert all("icu_features" in upstream(table, [step]) for step in ("trees", "gil", "corex", "classifier"))

    (study / "my_features.py").write_text(source.replace('"] / latest', '"] * latest'))
    run_stages(Workspace(study), "icu_select")
    rows = validation_rows(study / "data/icu")
    found = validation_figures(Workspace(study), "icu", rows)
    then = champion.version.results()["select"]["candidates"]["classifier"]
    for name in ("auroc", "log_loss", "utility"):
        assert found["compared"]["its_figures"][name] == pytest.approx(then[name], abs=0.002)
        now = found["candidates"]["classifier"][name]
        assert found["compared"]["this_run"][name] == pytest.approx(now, abs=0.002)

    # As after a change of the split: these rows are of patients that the champion learnt from.
    members = pd.read_parquet(study / "data/icu/register/members.parquet")
    seen = rows.assign(patient_id=members.query("split == 'train'")["patient_id"].iloc[0])
    assert "neither trained nor tested" in validation_figures(Workspace(study), "icu", seen)["not_compared"]
    set_params(study, {"icu.source.format": "mortality-2012"})
    assert "differs in" in validation_figures(Workspace(study), "icu", rows)["not_compared"]

    backup(Workspace(study), str(tmp_path / "remote"))
    restore(str(tmp_path / "remote"), restored := tmp_path / "restored")
    assert (restored / "my_features.py").read_text() == (study / "my_features.py").read_text()
    (restored / "my_features.py").unlink()
    np.testing.assert_array_equal(library.load(restored, "icu").score(stay)["risk"], before["risk"])
    assert "the highest risk" in library.load(restored, "icu").explain(stay)
