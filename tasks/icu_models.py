"""The ICU models: train two, choose on validation patients, and evaluate on test patients.

Features are not stored: they take seconds to compute, and gigabytes to keep.
"""

from wardflow.files import write_json
from wardflow.tasks.stage import Run, stage


@stage(after=["icu_grid"], params=["seed", "icu.trees"], model=True)
def icu_trees(run: Run) -> None:
    from wardflow.operations.icu.outcomes import read_training
    from wardflow.operations.icu.trees import TreeModel

    training, _ = read_training(run.input("icu_grid"))
    model = TreeModel.fit(training, run.params.icu_branch.trees, run.params.seed)
    model.save(run.out)
    write_json(run.out / "summary.json", model.summary())


@stage(after=["icu_grid"], params=["seed", "icu.gil"], model=True)
def icu_gil(run: Run) -> None:
    from wardflow.operations.icu.gil import GilModel
    from wardflow.operations.icu.outcomes import read_training

    training, validation = read_training(run.input("icu_grid"))
    model = GilModel.fit(training, validation, run.params.icu_branch.gil, run.params.seed)
    model.save(run.out)
    write_json(run.out / "summary.json", model.summary(training[0].spec))


@stage(after=["icu_grid", "icu_trees", "icu_gil"], params=["icu.ship"], model=True)
def icu_select(run: Run) -> None:
    from wardflow.icu.grid import read_grids, read_spec
    from wardflow.operations.icu.predictors import load_predictors, score_labelled
    from wardflow.operations.icu.selection import describe, select

    predictors = load_predictors({"trees": run.input("icu_trees"), "gil": run.input("icu_gil")})
    rows = score_labelled(predictors, read_grids(run.input("icu_grid"), "validation"))
    selection = select(rows, read_spec(run.input("icu_grid")), run.params.icu_branch.ship)
    selection.save(run.out)
    write_json(run.out / "summary.json", describe(selection, rows))


@stage(after=["icu_grid", "icu_trees", "icu_gil", "icu_select"], params=["seed", "icu.silence_hours"])
def icu_evaluate(run: Run) -> None:
    from wardflow.icu.grid import read_grids
    from wardflow.operations.icu.evaluation import evaluate, predictions
    from wardflow.operations.icu.predictors import load_predictors, score_labelled
    from wardflow.operations.icu.selection import Selection

    predictors = load_predictors({"trees": run.input("icu_trees"), "gil": run.input("icu_gil")})
    selection = Selection.load(run.input("icu_select"))
    rows = predictions(score_labelled(predictors, read_grids(run.input("icu_grid"), "test")), selection)
    rows.to_parquet(run.out / "predictions.parquet", index=False)
    summary = evaluate(rows, selection, run.params.icu_branch.silence_hours, run.params.seed)
    write_json(run.out / "summary.json", summary)


STAGES = [icu_trees, icu_gil, icu_select, icu_evaluate]
