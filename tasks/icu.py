"""The ICU steps: from an export to hourly grids, candidates, the one that ships, and its test.

Features are not stored: they take seconds to compute, and gigabytes to keep.
"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wardflow.core.summary import write_summary
from wardflow.icu.config import Icu
from wardflow.icu.models.config import KINDS
from wardflow.icu.models.predictors.kind import Lesson, PredictorKind
from wardflow.tasks.engine.stage import Run, Step, step

if TYPE_CHECKING:
    import pandas as pd

MEANING = [
    "icu.source.format",
    "icu.source.tables",
    "icu.source.families",
    "icu.variables",
    "icu.contract",
    "icu.task",
    "icu.beside",
]
"""The settings that say what the ingested variables and outcomes are."""


@step()
def manifest(run: Run[Icu]) -> None:
    from wardflow.icu.sources.steps import SourceState, write_manifest

    state = SourceState(run.workspace, run.out if run.trial else None)
    write_manifest(state, run.config.source, run.quarantine, run.out)


@step(after=["manifest"], params=["icu.source", "icu.variables"])
def ingest(run: Run[Icu]) -> None:
    from wardflow.icu.sources.steps import SourceState, ingest_listed

    listed = run.inputs["manifest"]
    state = SourceState(run.workspace, listed if run.trial else None)
    ingest_listed(state, listed, run.config, run.store, run.quarantine, run.out)


@step(after=["ingest"], params=["icu.source.format", "icu.source.families", "icu.variables", "icu.contract"])
def validate(run: Run[Icu]) -> None:
    from wardflow.icu.data.validate import validate
    from wardflow.icu.sources.steps import SourceState

    state = SourceState(run.workspace, run.out if run.trial else None)
    with state.marking_refused_increments():
        validate(run.inputs["ingest"], run.config, run.out, run.quarantine, run.store)
    state.accept_export(run.inputs["ingest"])


@step(
    after=["ingest", "validate"],
    params=MEANING,
)
def labels(run: Run[Icu]) -> None:
    from wardflow.icu.data.labelling import label_stays

    quarantine = run.workspace.quarantine / run.stage.branch
    label_stays(run.inputs["ingest"], run.inputs["validate"], run.config, run.out, quarantine, run.store)


@step(after=["validate", "labels"], params=["split"])
def grid(run: Run[Icu]) -> None:
    from wardflow.icu.data.cohort import build_cohort

    build_cohort(run.inputs["validate"], run.inputs["labels"], run.params.split, run.out, run.store)


@step(after=["grid"], params=["seed", "icu.features"], when=lambda icu: bool(icu.features.import_path))
def features(run: Run[Icu]) -> None:
    from wardflow.icu.models.own_trial import try_features

    try_features(_lesson(run), run.config.features, run.out)


@step(
    after=["grid", "features"],
    params=["seed", "icu.classifier"],
    when=lambda icu: bool(icu.features.import_path or icu.classifier.import_path),
)
def trial(run: Run[Icu]) -> None:
    """All training waits for this, so a fault in the user's code stops it. Its output never changes."""
    from wardflow.icu.models.own_trial import try_classifier

    with run.workspace.scratch() as folder:
        try_classifier(_lesson(run), run.config, folder)
    write_summary(run.out, {"passed": True})


def _lesson(run: Run[Icu]) -> Lesson:
    return Lesson(run.inputs["grid"], run.params.seed, run.workspace.root, run.inputs.get("features"))


@step(after=["grid", "trial"], params=["seed", "icu.corex"], weights=True)
def corex(run: Run[Icu]) -> None:
    from wardflow.icu.models.factors import fit_icu_factors

    write_summary(run.out, fit_icu_factors(run.inputs["grid"], run.config.corex, run.params.seed, run.out))


def train_predictor(run: Run[Icu]) -> None:
    kind = next(kind for kind in KINDS if kind.name == run.stage.step.name)
    write_summary(run.out, kind.train(_lesson(run), kind.settings_in(run.config), run.out))


def _training(kind: PredictorKind[Any]) -> Step:
    return Step(
        kind.name,
        train_predictor,
        ("grid", "trial", *["features"] * kind.reads_features),
        ("seed", f"icu.{kind.name}"),
        weights=True,
        uses=(kind.train,),
        when=lambda icu: kind.is_wanted(kind.settings_in(icu)),
    )


TRAINING = list(map(_training, KINDS))
TRAINED = [kind.name for kind in KINDS]


@step(
    after=["grid", *TRAINED],
    params=["icu.ship", "icu.alert_budget", "icu.silence_hours"],
    weights=True,
)
def select(run: Run[Icu]) -> None:
    from wardflow.icu.data.features_habits import Usual
    from wardflow.icu.grid import StoredGrids, read_grids, read_spec
    from wardflow.icu.models.predictors.scores import load_predictors, score_labelled
    from wardflow.icu.models.selection import AlertRule, describe, save_usual, select

    config, grids = run.config, run.inputs["grid"]
    predictors = load_predictors({name: run.inputs[name] for name in TRAINED if name in run.inputs})
    rows = score_labelled(predictors, StoredGrids(grids, "validation", held_bytes=0))
    selection = select(
        rows, read_spec(grids), AlertRule(config.alert_budget, config.silence_hours), config.ship
    )
    selection.save(run.out)
    save_usual(run.out, Usual.of(read_grids(grids, "train")))
    write_summary(run.out, describe(selection, rows))


@step(
    after=["ingest", "grid", *TRAINED, "select"],
    params=["seed", "icu.trees", "icu.refit_studies", *MEANING],
)
def evaluate(run: Run[Icu]) -> None:
    from wardflow.icu.data.recorded_scores import recorded_scores
    from wardflow.icu.grid import StoredGrids
    from wardflow.icu.models.evaluation import evaluate, predictions
    from wardflow.icu.models.predictors.scores import load_predictors, score_labelled
    from wardflow.icu.models.predictors.trees import TREES
    from wardflow.icu.models.selection import Selection, load_usual
    from wardflow.icu.models.stress import stress_test
    from wardflow.icu.models.studies import Studies, read_sample
    from wardflow.icu.models.trees import settings_for
    from wardflow.icu.results.evaluation import IcuEvaluation

    config, seed, grids = run.config, run.params.seed, run.inputs["grid"]
    predictors = load_predictors({name: run.inputs[name] for name in TRAINED if name in run.inputs})
    selection, test = Selection.load(run.inputs["select"]), StoredGrids(grids, "test")
    rows = predictions(score_labelled(predictors, test), selection)
    rows.to_parquet(run.out / "predictions.parquet", index=False)
    recorded = recorded_scores(run.inputs["ingest"], config, config.beside, rows)
    summary: IcuEvaluation = {
        **evaluate(rows, selection, seed, recorded),
        "stress": stress_test(selection.scorer(predictors), selection, test, seed),
        "studies": None,
    }
    if config.refit_studies:
        settings = settings_for(selection.spec.task, TREES.settings_in(config))
        studies = Studies(*read_sample(grids), settings, selection.rule, seed)
        summary["studies"] = studies.run(load_usual(run.inputs["select"]))
    write_summary(run.out, summary)


def validation_rows(data: Path) -> "pd.DataFrame":
    import pandas as pd

    from wardflow.icu.grid import read_grids, read_spec
    from wardflow.icu.models.targets import outcomes

    rows = pd.concat(map(outcomes, read_grids(data / "grid", "validation")))
    return rows[["patient_id", "stay_id", "hour", "label", *["gain"] * read_spec(data / "grid").task.hourly]]


CHOOSING = replace(select, validation_rows=validation_rows)
STEPS = [manifest, ingest, validate, labels, grid, features, trial, corex, *TRAINING, CHOOSING, evaluate]
