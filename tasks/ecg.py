"""ECG stages from the archive to the signal store."""

from wardflow.tasks.engine.stage import Run, stage


@stage(after=["ecg_manifest"], params=["ecg.source.format", "ecg.labels"])
def ecg_ingest(run: Run) -> None:
    from wardflow.ecg.sources.ingest import ingest

    config = run.params.ecg_branch
    ingest(run.source(), config.source.format, config.labels, run.out, run.store, run.workspace.forgotten())


@stage(after=["ecg_ingest"], params=["ecg.contract", "ecg.labels.min_cases", "split"])
def ecg_validate(run: Run) -> None:
    from wardflow.ecg.data.validate import validate

    config = run.params.ecg_branch
    validate(
        run.input("ecg_ingest"),
        run.out,
        run.quarantine,
        run.store,
        contract=config.contract,
        split=run.params.split,
        min_cases=config.labels.min_cases,
    )


@stage(after=["ecg_validate"], params=["ecg.contract"])
def ecg_signals(run: Run) -> None:
    from wardflow.ecg.data.cohort import build_signals

    build_signals(run.input("ecg_validate"), run.params.ecg_branch.contract, run.out)


STAGES = [ecg_ingest, ecg_validate, ecg_signals]
