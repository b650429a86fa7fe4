"""The stages that every branch has."""

from wardflow.tasks.stage import Run


def synthetic(run: Run) -> None:
    from wardflow.ecg.synthetic import write_archive
    from wardflow.icu.synthetic import write_hospital

    if size := run.params.synthetic:
        write_hospital(run.out / "icu", size.stays, run.params.seed)
        write_archive(run.out / "ecg", size.ecgs, run.params.seed)


def manifest(run: Run) -> None:
    from wardflow.manifest import Source

    Source.scan(run.workspace.source_path(run.stage.branch)).without(run.workspace.forgotten()).save(run.out)


def register(run: Run) -> None:
    from wardflow.files import write_json
    from wardflow.operations.register import register_version
    from wardflow.tasks.stamp import stamp_file

    stamps = {name: run.workspace.root / stamp_file(name) for name in run.inputs}
    version = register_version(run.workspace, run.stage.branch, run.inputs, stamps)
    write_json(run.out / "version.json", {"version": version.name, "fingerprint": version.fingerprint})


def report(run: Run) -> None:
    from wardflow.operations.report import write_report

    write_report(run.workspace, run.out)
