"""The ICU steps: from an export to hourly grids, candidates, the one that ships, and its test.

Features are not stored: they take seconds to compute, and gigabytes to keep.
"""

from wardflow.core.files import write_json
from wardflow.icu.config import Icu
from wardflow.tasks.engine.stage import Run, step


@step()
def manifest(run: Run[Icu]) -> None:
    from wardflow.icu.sources.intake import write_manifest

    write_manifest(run.workspace, run.config.source, run.out)


@step(after=["manifest"], params=["icu.source", "icu.variables"])
def ingest(run: Run[Icu]) -> None:
    from wardflow.icu.sources.intake import ingest_manifest

    ingest_manifest(run.workspace, run.inputs["manifest"], run.config, run.store, run.out)


@step(after=["ingest"], params=["icu.source.format", "icu.variables", "icu.contract", "icu.task"])
def validate(run: Run[Icu]) -> None:
    from wardflow.icu.data.validate import TooFew, validate
    from wardflow.icu.sources.intake import accept, blaming

    with blaming(run.workspace, TooFew):
        validate(run.inputs["ingest"], run.config, run.out, run.quarantine, run.store)
    accept(run.workspace, run.inputs["ingest"])


@step(after=["validate"], params=["split"])
def grid(run: Run[Icu]) -> None:
    from wardflow.icu.data.cohort import build_cohort

    build_cohort(run.inputs["validate"], run.params.split, run.out, run.store)


@step(after=["grid"], params=["seed", "icu.corex"], weights=True)
def corex(run: Run[Icu]) -> None:
    from wardflow.icu.models.factors import fit_icu_factors

    summary = fit_icu_factors(run.inputs["grid"], run.config.corex, run.params.seed, run.out)
    write_json(run.out / "summary.json", summary)


@step(after=["grid"], params=["seed", "icu.trees"], weights=True)
def trees(run: Run[Icu]) -> None:
    from wardflow.icu.models.targets import read_training
    from wardflow.icu.models.trees import FACTORS, TreeModel, load_factors, settings_for

    config, seed = run.config.trees, run.params.seed
    training, _ = read_training(run.inputs["grid"])
    if config.factors:
        from wardflow.config.corex import Corex
        from wardflow.icu.models.factors import fit_icu_factors

        # A fit of their own, so that changing the report's factors never retrains the trees.
        fit_icu_factors(
            run.inputs["grid"], Corex(n_factors=config.factors, resamples=2), seed, run.out / FACTORS
        )
    model = TreeModel.fit(training, settings_for(training[0].spec.task, config), seed, load_factors(run.out))
    model.save(run.out)
    write_json(run.out / "summary.json", model.summary())


@step(after=["grid"], params=["seed", "icu.gil"], weights=True)
def gil(run: Run[Icu]) -> None:
    from wardflow.icu.models.gil import GilModel
    from wardflow.icu.models.targets import read_training

    training, validation = read_training(run.inputs["grid"])
    model = GilModel.fit(training, validation, run.config.gil, run.params.seed)
    model.save(run.out)
    write_json(run.out / "summary.json", model.summary(training[0].spec))


@step(
    after=["grid", "trees", "gil"],
    params=["icu.ship", "icu.alert_budget", "icu.silence_hours"],
    weights=True,
)
def select(run: Run[Icu]) -> None:
    from wardflow.icu.data.features_habits import Usual
    from wardflow.icu.grid import read_grids, read_spec
    from wardflow.icu.models.predictors.scores import load_predictors, score_labelled
    from wardflow.icu.models.selection import AlertRule, describe, save_usual, select

    config, grids = run.config, run.inputs["grid"]
    predictors = load_predictors({"trees": run.inputs["trees"], "gil": run.inputs["gil"]})
    rows = score_labelled(predictors, read_grids(grids, "validation"))
    selection = select(
        rows, read_spec(grids), AlertRule(config.alert_budget, config.silence_hours), config.ship
    )
    selection.save(run.out)
    save_usual(run.out, Usual.of(read_grids(grids, "train")))
    write_json(run.out / "summary.json", describe(selection, rows))


@step(
    after=["grid", "trees", "gil", "select"],
    params=["seed", "icu.trees", "icu.refit_studies"],
)
def evaluate(run: Run[Icu]) -> None:
    from wardflow.evaluation.stays import can_judge
    from wardflow.icu.grid import read_grids
    from wardflow.icu.models.evaluation import evaluate, predictions
    from wardflow.icu.models.predictors.scores import load_predictors, score_labelled
    from wardflow.icu.models.selection import Selection, load_usual
    from wardflow.icu.models.stress import stress_test
    from wardflow.icu.models.studies import Studies, read_sample
    from wardflow.icu.models.trees import settings_for

    config, seed, grids = run.config, run.params.seed, run.inputs["grid"]
    predictors = load_predictors({"trees": run.inputs["trees"], "gil": run.inputs["gil"]})
    selection, test = Selection.load(run.inputs["select"]), list(read_grids(grids, "test"))
    rows = predictions(score_labelled(predictors, test), selection)
    rows.to_parquet(run.out / "predictions.parquet", index=False)
    summary = evaluate(rows, selection, seed)
    summary |= {"stress": stress_test(selection.scorer(predictors), selection, test, seed), "studies": None}
    if config.refit_studies and can_judge(rows["label"], rows["patient_id"]):
        settings = settings_for(selection.spec.task, config.trees)
        studies = Studies(*read_sample(grids), test, settings, selection.rule, seed)
        summary["studies"] = studies.run(load_usual(run.inputs["select"]))
    write_json(run.out / "summary.json", summary)


STEPS = [manifest, ingest, validate, grid, corex, trees, gil, select, evaluate]
