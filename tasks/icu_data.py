"""The ICU stages from an export to hourly grids."""

from wardflow.tasks.stage import Run, stage


@stage(after=["icu_manifest"], params=["icu.source.format", "icu.source.absent_columns"])
def icu_ingest(run: Run) -> None:
    from wardflow.icu.ingest import ingest

    ingest(run.source(), run.params.icu_branch.source, run.store, run.out, run.workspace.forgotten())


@stage(after=["icu_ingest"], params=["icu.source.format", "icu.contract", "icu.task"])
def icu_validate(run: Run) -> None:
    from wardflow.icu.validate import validate

    validate(run.input("icu_ingest"), run.params.icu_branch, run.out, run.quarantine)


@stage(after=["icu_validate"], params=["split"])
def icu_grid(run: Run) -> None:
    from wardflow.icu.cohort import build_cohort

    build_cohort(run.input("icu_validate"), run.params.split, run.out)


STAGES = [icu_ingest, icu_validate, icu_grid]
