"""The ICU stages from an export to hourly grids."""

from wardflow.tasks.engine.stage import Run, stage


@stage(params=["icu.source"])
def icu_manifest(run: Run) -> None:
    from wardflow.icu.sources.intake import write_manifest

    write_manifest(run.workspace, run.params.icu_branch.source, run.out)


@stage(after=["icu_manifest"], params=["icu.source", "icu.variables"])
def icu_ingest(run: Run) -> None:
    from wardflow.icu.sources.intake import ingest_manifest

    ingest_manifest(run.workspace, run.input("icu_manifest"), run.params.icu_branch, run.store, run.out)


@stage(after=["icu_ingest"], params=["icu.source.format", "icu.variables", "icu.contract", "icu.task"])
def icu_validate(run: Run) -> None:
    from wardflow.icu.data.validate import TooFew, validate
    from wardflow.icu.sources.intake import accept, blaming

    with blaming(run.workspace, TooFew):
        validate(run.input("icu_ingest"), run.params.icu_branch, run.out, run.quarantine, run.store)
    accept(run.workspace, run.input("icu_ingest"))


@stage(after=["icu_validate"], params=["split"])
def icu_grid(run: Run) -> None:
    from wardflow.icu.data.cohort import build_cohort

    build_cohort(run.input("icu_validate"), run.params.split, run.out, run.store)


STAGES = [icu_manifest, icu_ingest, icu_validate, icu_grid]
