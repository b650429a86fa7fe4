import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from wardflow.config.split import Split
from wardflow.core.errors import DataRefused
from wardflow.core.files import hash_tree, read_json
from wardflow.core.splits import assign_splits
from wardflow.icu.grid import StoredGrids, read_grids
from wardflow.icu.models import gil, trees
from wardflow.icu.models.targets import gains, require_both_classes
from wardflow.icu.report import sections as icu
from wardflow.icu.scoring.model import Model
from wardflow.reports.page import Chapter, render_page


def summaries(root):
    return {path.parent.name: read_json(path) for path in root.glob("*/icu/*/summary.json")}


def report(root):
    return render_page("Study", [Chapter("ICU", icu.sections({**summaries(root), "corex": {"fits": {}}}))])


def test_the_models_beat_hours_alone(study):
    candidates = summaries(study[0])["evaluate"]["candidates"]
    for metric in ("utility", "auroc"):
        baseline = candidates["baseline"][metric]["value"]
        assert all(candidates[name][metric]["value"] > baseline for name in ("trees", "gil", "blend"))


def test_test_patients_change_no_byte_of_any_model(study, hospital, train, tmp_path):
    export = shutil.copytree(hospital, tmp_path / "export")
    files = sorted(export.rglob("*.psv"))
    test = np.array(files)[assign_splits([file.stem for file in files], Split()) == "test"]
    for file in test[5:]:
        header, *rows = file.read_text().splitlines()
        file.write_text("\n".join([header, *(re.sub(r"^[^|]*", "150", row[:-1]) + "0" for row in rows[:-2])]))
    for file in test[:5]:
        file.unlink()
    train(tmp_path, export, ship="blend")
    assert hash_tree(tmp_path / "models") == hash_tree(study[0] / "models")
    # No test patient is a case any more, which is reported and is no fault.
    assert summaries(tmp_path)["evaluate"]["headline"].keys() == {"alerts_per_100_days"}
    assert "too small to judge" in report(tmp_path)


@pytest.mark.parametrize(
    ("cases", "others", "message"),
    [
        (0, 50, "no patient with the"),
        (4, 50, "fewer than 5 patients with the"),
        (20, 0, "no patient without"),
    ],
)
def test_too_few_of_a_class_are_refused(study, cases, others, message):
    grid = next(read_grids(study[0] / "data/icu/grid", "train"))
    label = grid.stays["label"].to_numpy(dtype=int)
    chosen = np.concatenate([np.flatnonzero(label == 1)[:cases], np.flatnonzero(label == 0)[:others]])
    with pytest.raises(DataRefused, match=message):
        require_both_classes([grid.take(chosen)], "train")


def test_thinning_keeps_the_weight_of_each_class(study):
    grids = list(read_grids(study[0] / "data/icu/grid", "train"))
    gain = np.concatenate([gains(grid) for grid in grids])
    first, second = (
        trees.draw_examples(grids, lambda g, rows: g.values[rows], phase, 2000) for phase in (0, 0.5)
    )
    assert (~first.labels).sum() <= 2000 < (gain < 0).sum()
    assert first.weights[first.labels].sum() == pytest.approx(gain[gain > 0].sum())
    assert first.weights[~first.labels].sum() == pytest.approx(-gain[gain < 0].sum(), rel=0.01)
    assert not np.array_equal(first.matrix, second.matrix, equal_nan=True)


def test_gil_keeps_every_case_and_the_weight_of_the_other_stays(study, monkeypatch):
    grids = list(read_grids(study[0] / "data/icu/grid", "train"))
    whole = gil._examples(grids)
    monkeypatch.setattr(gil, "QUIET_STAYS", 200)
    thin = gil._examples(grids)
    assert sum(not label.any() for label in thin[1]) <= 200 < sum(not label.any() for label in whole[1])
    before, after = (np.bincount(np.concatenate(y), np.concatenate(w)) for _, y, w in (whole, thin))
    assert after[1] == pytest.approx(before[1]) and after[0] == pytest.approx(before[0], rel=0.1)


def test_the_report_shows_results_first_and_no_identifier(study, hospital, open_page, tmp_path):
    html = report(study[0])
    (tmp_path / "report.html").write_text(html, encoding="utf-8")
    text = open_page(tmp_path / "report.html").inner_text("body")
    assert f"{summaries(study[0])['evaluate']['headline']['utility']:.3f}" in text
    assert text.index("Hours alone") < text.index("Blend (shipped)") < text.index("Log loss")
    for title in (
        "NEWS2",
        "Results by stay",
        "Net benefit",
        "Masks only",
        "At another site",
        "ordering habits",
    ):
        assert title in text
    public = html + str(summaries(study[0]))
    assert not [file for file in hospital.rglob("*.psv") if file.stem in public]


def test_mortality_with_factor_scores_and_a_variable_that_is_never_observed(
    real_data, train, ingested, explain, tmp_path
):
    source, export = real_data("mortality-2012"), tmp_path / "export"
    export.mkdir()
    files = sorted((source / "set-a").glob("*.txt"))[:600]
    for file in files:
        (export / file.name).write_text(re.sub(r".*,Lactate,.*\n", "", file.read_text()))
    shutil.copy(source / "Outcomes-a.txt", export)
    with_factors = {"bags": 2, "rounds": 40, "learning_rate": 0.15, "factors": 3}
    config = train(tmp_path, export, "mortality-2012", ship="blend", trees=with_factors, refit_studies=False)
    results = summaries(tmp_path)
    assert results["select"]["candidates"]["blend"]["auroc"] > 0.7
    assert set(results["evaluate"]["headline"]) == {"auroc", "auprc"}
    assert "Age alone" in report(tmp_path)

    assert results["evaluate"]["studies"] is None
    assert "values_factor_3.score" in read_json(tmp_path / "models/icu/trees/features.json")["names"]

    model = Model(tmp_path / "models" / "icu")
    assert "Hour 48" in explain(tmp_path, config, export / files[0].name)
    scores = model.score_ingested(ingested(export, config))
    assert sorted(scores["stay_id"]) == [file.stem for file in files]
    assert scores["risk"].between(0, 1).all() and (scores["hour"] == 48).all()
    evaluated = pd.read_parquet(tmp_path / "data/icu/evaluate/predictions.parquet").merge(
        scores, on="stay_id"
    )
    np.testing.assert_allclose(evaluated["risk_x"], evaluated["risk_y"], atol=1e-9)


def test_shards_that_are_read_at_each_use_train_the_same_trees(study):
    folder, settings = study[0] / "data/icu/grid", replace(trees.HOURLY, bags=2, rounds=5)
    held, unheld = list(read_grids(folder)), StoredGrids(folder, None, held_bytes=1)
    assert len(unheld) == len(held) > 1 and unheld[0] is unheld[0] and unheld[1] is not unheld[1]
    assert (
        trees.TreeModel.fit(unheld, settings, 0).trees.bags
        == trees.TreeModel.fit(held, settings, 0).trees.bags
    )
