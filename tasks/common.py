"""The steps that every branch has."""

from typing import Any

from wardflow.tasks.engine.stage import Run


def manifest(run: Run[Any]) -> None:
    from wardflow.core.manifest import Source

    Source.scan(run.workspace.source_path(run.stage.branch)).without(run.workspace.forgotten()).save(run.out)


def register(run: Run[Any]) -> None:
    from wardflow.core.files import read_json, write_json
    from wardflow.operations.register import Training, register_version
    from wardflow.tasks.engine.stamp import read_snapshot, stamp_file

    root, stage = run.workspace.root, run.stage
    training = Training(
        stage.model,
        read_snapshot(root),
        outputs=dict(zip(stage.after, run.inputs.values(), strict=True)),
        stamps={name: root / stamp_file(name) for name in stage.after},
        scoring=read_json(root / stamp_file(stage.name))["scoring"],
    )
    version = register_version(run.workspace, training, run.out)
    write_json(run.out / "version.json", {"version": version.name, "fingerprint": version.fingerprint})


def gate(run: Run[Any]) -> None:
    from wardflow.core.files import read_json, write_json
    from wardflow.operations.gate import pass_through_gate

    model = read_json(run.inputs["register"] / "version.json")["version"]
    verdict = pass_through_gate(run.workspace, model, run.config)
    write_json(run.out / "verdict.json", {"model": model, "findings": verdict["findings"] if verdict else []})


def report(run: Run[Any]) -> None:
    from wardflow.operations.report import write_report

    write_report(run.workspace, run.out)
