"""The stages that every branch has."""

from wardflow.tasks.engine.stage import Run


def synthetic(run: Run) -> None:
    from wardflow.ecg.synthetic import write_archive
    from wardflow.icu.synthetic import write_hospital

    if size := run.params.synthetic:
        write_hospital(run.out / "icu", size.stays, run.params.seed)
        write_archive(run.out / "ecg", size.ecgs, run.params.seed)
        # The stage is shown this key only if the branch is configured.
        if getattr(run.params, "rhythm", None):
            from wardflow.rhythm.synthetic import write_archive as write_strips

            write_strips(run.out / "rhythm", size.strips, run.params.seed)


def manifest(run: Run) -> None:
    from wardflow.core.manifest import Source

    Source.scan(run.workspace.source_path(run.stage.branch)).without(run.workspace.forgotten()).save(run.out)


def register(run: Run) -> None:
    from wardflow.core.files import read_json, write_json
    from wardflow.operations.register import register_version
    from wardflow.tasks.engine.stamp import SNAPSHOT, stamp_file

    root = run.workspace.root
    stamps = {name: root / stamp_file(name) for name in run.inputs}
    params, scoring = read_json(root / SNAPSHOT), read_json(root / stamp_file(run.stage.name))["scoring"]
    version = register_version(run.workspace, run.stage.branch, run.inputs, stamps, params, scoring, run.out)
    write_json(run.out / "version.json", {"version": version.name, "fingerprint": version.fingerprint})


def gate(run: Run) -> None:
    from wardflow.core.files import read_json, write_json
    from wardflow.operations.gate import pass_through_gate

    branch = run.stage.branch
    model = read_json(run.input(f"{branch}_register") / "version.json")["version"]
    verdict = pass_through_gate(run.workspace, model, run.params.branch(branch))
    write_json(run.out / "verdict.json", {"model": model, "findings": verdict["findings"] if verdict else []})


def report(run: Run) -> None:
    from wardflow.operations.report import write_report

    write_report(run.workspace, run.out)
