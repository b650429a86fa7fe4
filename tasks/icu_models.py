"""The ICU models: train two, choose on validation patients, and evaluate on test patients.

Features are not stored: they take seconds to compute, and gigabytes to keep.
"""

from wardflow.core.files import write_json
from wardflow.tasks.engine.stage import Run, stage


@stage(after=["icu_grid"], params=["seed", "icu.trees"], model=True)
def icu_trees(run: Run) -> None:
    from wardflow.icu.models.targets import read_training
    from wardflow.icu.models.trees import FACTORS, TreeModel, load_factors, settings_for

    config, seed = run.params.icu_branch.trees, run.params.seed
    training, _ = read_training(run.input("icu_grid"))
    if config.factors:
        from wardflow.config.corex import Corex
        from wardflow.icu.models.factors import fit_icu_factors

        # A fit of their own, so that changing the report's factors never retrains the trees.
        fit_icu_factors(
            run.input("icu_grid"), Corex(n_factors=config.factors, resamples=2), seed, run.out / FACTORS
        )
    model = TreeModel.fit(training, settings_for(training[0].spec.task, config), seed, load_factors(run.out))
    model.save(run.out)
    write_json(run.out / "summary.json", model.summary())


@stage(after=["icu_grid"], params=["seed", "icu.gil"], model=True)
def icu_gil(run: Run) -> None:
    from wardflow.icu.models.gil import GilModel
    from wardflow.icu.models.targets import read_training

    training, validation = read_training(run.input("icu_grid"))
    model = GilModel.fit(training, validation, run.params.icu_branch.gil, run.params.seed)
    model.save(run.out)
    write_json(run.out / "summary.json", model.summary(training[0].spec))


@stage(
    after=["icu_grid", "icu_trees", "icu_gil"],
    params=["icu.ship", "icu.alert_budget", "icu.silence_hours"],
    model=True,
)
def icu_select(run: Run) -> None:
    from wardflow.icu.data.features_habits import Usual
    from wardflow.icu.grid import read_grids, read_spec
    from wardflow.icu.models.predictors import load_predictors, score_labelled
    from wardflow.icu.models.selection import AlertRule, describe, save_usual, select

    config, grids = run.params.icu_branch, run.input("icu_grid")
    predictors = load_predictors({"trees": run.input("icu_trees"), "gil": run.input("icu_gil")})
    rows = score_labelled(predictors, read_grids(grids, "validation"))
    selection = select(
        rows, read_spec(grids), AlertRule(config.alert_budget, config.silence_hours), config.ship
    )
    selection.save(run.out)
    save_usual(run.out, Usual.of(read_grids(grids, "train")))
    write_json(run.out / "summary.json", describe(selection, rows))


@stage(
    after=["icu_grid", "icu_trees", "icu_gil", "icu_select"],
    params=["seed", "icu.trees", "icu.refit_studies"],
)
def icu_evaluate(run: Run) -> None:
    from wardflow.evaluation.stays import can_judge
    from wardflow.icu.grid import read_grids
    from wardflow.icu.models.evaluation import evaluate, predictions
    from wardflow.icu.models.predictors import load_predictors, score_labelled
    from wardflow.icu.models.selection import Selection, load_usual
    from wardflow.icu.models.stress import stress_test
    from wardflow.icu.models.studies import Studies, read_sample
    from wardflow.icu.models.trees import settings_for

    config, seed, grids = run.params.icu_branch, run.params.seed, run.input("icu_grid")
    predictors = load_predictors({"trees": run.input("icu_trees"), "gil": run.input("icu_gil")})
    selection, test = Selection.load(run.input("icu_select")), list(read_grids(grids, "test"))
    rows = predictions(score_labelled(predictors, test), selection)
    rows.to_parquet(run.out / "predictions.parquet", index=False)
    summary = evaluate(rows, selection, seed)
    summary |= {"stress": stress_test(selection.scorer(predictors), selection, test, seed), "studies": None}
    if config.refit_studies and can_judge(rows["label"], rows["patient_id"]):
        settings = settings_for(selection.spec.task, config.trees)
        studies = Studies(*read_sample(grids), test, settings, selection.rule, seed)
        summary["studies"] = studies.run(load_usual(run.input("icu_select")))
    write_json(run.out / "summary.json", summary)


STAGES = [icu_trees, icu_gil, icu_select, icu_evaluate]
