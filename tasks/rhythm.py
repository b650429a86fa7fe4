"""The rhythm steps: from annotated strips to a detector of shockable rhythms."""

from wardflow.rhythm.config import Rhythm
from wardflow.tasks.engine.stage import Run, step


@step(
    after=["manifest"],
    params=[
        "rhythm.source.format",
        "rhythm.source.channel",
        "rhythm.source.annotator",
        "rhythm.source.encoding",
    ],
)
def ingest(run: Run[Rhythm]) -> None:
    from wardflow.rhythm.sources.ingest import ingest

    ingest(run.source(), run.config.source, run.out, run.store, run.workspace.forgotten())


@step(after=["ingest"], params=["rhythm.windows", "rhythm.contract"])
def validate(run: Run[Rhythm]) -> None:
    from wardflow.rhythm.data.validate import validate

    validate(
        run.inputs["ingest"], run.out, run.quarantine, run.store, run.config.windows, run.config.contract
    )


@step(after=["validate"], params=["rhythm.labels", "rhythm.contract.min_windows", "split"])
def labels(run: Run[Rhythm]) -> None:
    from wardflow.rhythm.outcomes.cohort import write_cohort

    rapid_bpm, min_windows = run.config.labels.rapid_bpm, run.config.contract.min_windows
    write_cohort(run.inputs["validate"], run.out, rapid_bpm, run.params.split, min_windows)


@step(after=["ingest", "labels"], params=["rhythm.windows"])
def measures(run: Run[Rhythm]) -> None:
    import pandas as pd

    from wardflow.rhythm.data.measured_cohort import MEASURES, measure_cohort
    from wardflow.rhythm.data.validate import WINDOWS

    windows = pd.read_parquet(run.inputs["labels"] / WINDOWS)
    cohort = measure_cohort(run.inputs["ingest"], windows, run.config.windows, run.store)
    cohort.to_parquet(run.out / MEASURES, index=False)


@step(after=["measures"], params=["seed", "rhythm.windows", "rhythm.decision"], weights=True)
def densities(run: Run[Rhythm]) -> None:
    from wardflow.rhythm.data.measured_cohort import read_cohort
    from wardflow.rhythm.models.training import train

    config = run.config
    train(read_cohort(run.inputs["measures"]), config.windows, config.decision, run.out, run.params.seed)


@step(after=["measures", "densities"], params=["seed", "rhythm.decision"])
def evaluate(run: Run[Rhythm]) -> None:
    from wardflow.rhythm.data.measured_cohort import read_cohort
    from wardflow.rhythm.models.detector import Detector
    from wardflow.rhythm.models.evaluation import evaluate

    cohort, detector = read_cohort(run.inputs["measures"]), Detector.load(run.inputs["densities"])
    evaluate(cohort, detector, run.config.decision, run.out, run.params.seed)


STEPS = [ingest, validate, labels, measures, densities, evaluate]
