"""The rhythm branch: from annotated strips to a detector of shockable rhythms."""

from wardflow.tasks.engine.stage import Run, stage


@stage(
    after=["rhythm_manifest"],
    params=["rhythm.source.format", "rhythm.source.channel", "rhythm.source.annotator"],
)
def rhythm_ingest(run: Run) -> None:
    from wardflow.rhythm.sources.ingest import ingest

    ingest(run.source(), run.params.rhythm_branch.source, run.out, run.store, run.workspace.forgotten())


@stage(after=["rhythm_ingest"], params=["rhythm.labels", "rhythm.windows", "rhythm.contract", "split"])
def rhythm_validate(run: Run) -> None:
    from wardflow.rhythm.data.validate import judge, survey

    config, ingested = run.params.rhythm_branch, run.input("rhythm_ingest")
    records, windows = survey(ingested, run.store, config.windows, config.labels.rapid_bpm, run.params.split)
    judge(records, windows, config.contract, run.out, run.quarantine)


@stage(after=["rhythm_ingest", "rhythm_validate"], params=["rhythm.windows"])
def rhythm_measures(run: Run) -> None:
    import pandas as pd

    from wardflow.rhythm.data.cohort import MEASURES, measure_cohort
    from wardflow.rhythm.data.validate import WINDOWS

    windows = pd.read_parquet(run.input("rhythm_validate") / WINDOWS)
    cohort = measure_cohort(run.input("rhythm_ingest"), windows, run.params.rhythm_branch.windows, run.store)
    cohort.to_parquet(run.out / MEASURES, index=False)


@stage(after=["rhythm_measures"], params=["seed", "rhythm.windows", "rhythm.decision"], model=True)
def rhythm_densities(run: Run) -> None:
    from wardflow.rhythm.data.cohort import read_cohort
    from wardflow.rhythm.models.training import train

    config = run.params.rhythm_branch
    train(
        read_cohort(run.input("rhythm_measures")), config.windows, config.decision, run.out, run.params.seed
    )


@stage(after=["rhythm_measures", "rhythm_densities"], params=["seed", "rhythm.decision"])
def rhythm_evaluate(run: Run) -> None:
    from wardflow.rhythm.data.cohort import read_cohort
    from wardflow.rhythm.models.detector import Detector
    from wardflow.rhythm.models.evaluation import evaluate

    cohort, detector = read_cohort(run.input("rhythm_measures")), Detector.load(run.input("rhythm_densities"))
    evaluate(cohort, detector, run.params.rhythm_branch.decision, run.out, run.params.seed)


STAGES = [rhythm_ingest, rhythm_validate, rhythm_measures, rhythm_densities, rhythm_evaluate]
