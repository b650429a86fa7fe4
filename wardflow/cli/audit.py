"""`wardflow audit`: an auditor's questions, one command each."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wardflow.cli.common import Json, ModelName, columns, directory, emit, figures, workspace
from wardflow.core.errors import ConfigError, VerificationFailed
from wardflow.registry.wording import about

if TYPE_CHECKING:
    from wardflow.registry.registry import Registry

app = typer.Typer(
    no_args_is_help=True, help="Trace, compare and verify models. Works offline, and during a run."
)


@app.command()
def show(
    context: typer.Context,
    model: ModelName,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write a page with a picture.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Where a version came from, who approved it, and why."""
    from wardflow.operations.audit import lineage
    from wardflow.registry.wording import describe_event

    shown = lineage.show(_registry(context), model)
    if out:
        from wardflow.core.files import write_text
        from wardflow.operations.pages.card import render_lineage

        write_text(out, render_lineage(shown))
    source, gate = shown["source"], shown["gate"]
    stages = (
        [
            name,
            ", ".join(stage["after"]) or "source",
            stage["files"],
            stage["output_sha256"][:12],
            stage["code_sha256"][:12],
        ]
        for name, stage in shown["stages"].items()
    )
    findings = (
        [
            f["criterion"],
            "yes" if f["passed"] else "NO",
            f["note"] if f["value"] is None else about(f["value"]),
        ]
        for f in (gate["findings"] if gate else ())
    )
    emit(
        as_json,
        shown,
        f"{shown['model']}: {shown['status']}" + (" (synthetic data)" if shown["synthetic"] else ""),
        f"Predicts: {shown['outcome']}",
        f"Record SHA-256: {shown['sha256']}",
        f"Mapping SHA-256: {shown['mapping_sha256']}",
        f"Scoring code SHA-256: {shown['scoring_code_sha256'] or 'not recorded'}",
        f"Source: {source['files']:,} {source['format']} files, SHA-256 {source['sha256']}",
        f"On test patients: {figures(shown['metrics'])}"
        + (f" (use {gate['test_uses']} of them)" if gate else ""),
        f"Libraries: python {shown['python']}, " + ", ".join(map(" ".join, shown["libraries"].items())),
        "",
        columns(["Stage", "Reads", "Files", "Output", "Code"], stages),
        "",
        columns(["Criterion", "Met", "Value"], findings),
        "",
        *(f"{entry['time']}  {entry['account']}  {describe_event(entry)}" for entry in shown["history"]),
        *(f"WARNING: {warning}." for warning in shown["warnings"]),
    )


@app.command()
def verify(
    context: typer.Context,
    pack: Annotated[
        Path | None,
        typer.Argument(
            metavar="PACK", help="An exported pack or FILE.wardflow, to verify instead of the workspace."
        ),
    ] = None,
    head: Annotated[
        Path | None, typer.Option(metavar="FILE", help="What `audit head` wrote earlier.")
    ] = None,
    public_key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Checks the head's signature.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Whether anything was changed, removed or added, or an approval is forged. Exit code 4 if so."""
    from wardflow.operations.audit import verify as checks
    from wardflow.operations.portable.model_file import is_model_file
    from wardflow.operations.portable.verify import verify_model_file
    from wardflow.registry.chain_heads import read_heads

    if (public_key and not head) or (pack and head):
        raise ConfigError("--public-key goes with --head, and --head with a workspace rather than a pack.")
    if pack and is_model_file(pack):
        source = context.find_root().get_parameter_source("folder")
        found = verify_model_file(pack, workspace(context) if source and source.name != "DEFAULT" else None)
    elif pack:
        found = checks.verify_pack(pack)
    else:
        found = checks.verify(workspace(context), read_heads(head, public_key) if head else None)
    counts = ", ".join(f"{name}: {count:,}" for name, count in found.checked.items())
    emit(
        as_json,
        {"intact": not found.faults, **asdict(found)},
        *([f"Checked {counts}."] if counts else []),
        *(f"FAULT: {fault}." for fault in found.faults),
        *(f"Authorised removal, {removal}" for removal in found.authorised_removals),
        *found.approver_changes,
        "It does not verify." if found.faults else "Nothing was changed, removed or added.",
        *(f"WARNING: {warning}." for warning in found.warnings),
    )
    raise typer.Exit(VerificationFailed.exit_code if found.faults else 0)


@app.command()
def head(
    context: typer.Context,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Keep it outside the workspace.")],
    key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="An Ed25519 private key to sign with.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Export the history's latest hash. A rewritten or shortened history will then show."""
    from wardflow.core.files import write_json
    from wardflow.registry.chain_heads import take_heads

    heads = take_heads(_registry(context), key)
    write_json(out, heads)
    emit(
        as_json,
        heads,
        f"Wrote {out}{', signed' if key else ''}. Check against it with `audit verify --head`.",
    )


@app.command()
def diff(context: typer.Context, first: ModelName, second: ModelName, as_json: Json = False) -> None:
    """What changed between two versions."""
    from wardflow.operations.audit import diff as comparison

    found = comparison.diff(_registry(context), first, second)
    parts = [
        columns(
            [topic.capitalize(), *found["models"]],
            ([f"  {key}", *map(_brief, pair)] for key, pair in changes.items()),
        )
        if changes
        else f"{topic.capitalize()}: no change"
        for topic, changes in found["changes"].items()
    ]
    emit(as_json, found, "\n\n".join(parts))


@app.command()
def reproduce(context: typer.Context, model: ModelName, as_json: Json = False) -> None:
    """Train a version again from its pinned data, and compare. Exit code 4 if it differs."""
    from wardflow.flows import reproduce as flow

    found = flow.reproduce(directory(context), model)
    lines = [f"{found['model']}, trained again: {found['verdict']}."]
    if found["stages_that_differ"]:
        lines.append(
            f"Not byte for byte: {', '.join(found['stages_that_differ'])}. Tolerance: {found['tolerance']}."
        )
        lines.append(
            columns(["Figure", "Then", "Now"], ([k, *map(_brief, v)] for k, v in found["metrics"].items()))
        )
    if code := found["code_that_differs"]:
        more = f", and {len(code) - 8} more that --json lists" if len(code) > 8 else ""
        lines.append(f"The installed code differs: {', '.join(code[:8])}{more}.")
    if libraries := found["libraries_that_differ"]:
        lines.append(f"The installed libraries differ: {', '.join(libraries)}.")
    if found["patients_forgotten_since"]:
        lines.append(f"Patients forgotten since it was trained: {found['patients_forgotten_since']}.")
    emit(as_json, found, *lines)
    raise typer.Exit(VerificationFailed.exit_code if found["verdict"] == "different" else 0)


@app.command()
def prediction(
    context: typer.Context,
    prediction_id: Annotated[str, typer.Argument(metavar="ID")],
    replay: Annotated[bool, typer.Option(help="Score the logged input again.")] = True,
    as_json: Json = False,
) -> None:
    """The version, threshold, approval and input behind a score. Exit code 4 if it does not replay."""
    from wardflow.operations.audit.tracing import trace_prediction
    from wardflow.registry.looks import record_look
    from wardflow.registry.wording import describe_event

    found = trace_prediction(_registry(context), prediction_id, replay=replay)
    recorded = record_look(workspace(context), "audit prediction", found["model"])
    approval, matches = found["approval"], "replay" not in found or found["replay"]["matches"]
    emit(
        as_json,
        {**found, "look_recorded": recorded},
        f"Scored {found['time']} by {found['model']} (then: {found['status_then']}), account {found['account']}.",
        "Logged: "
        + ", ".join(f"{key} {_brief(value)}" for key, value in found["logged"].items() if value is not None),
        f"Threshold: {_brief(found['threshold'])}",
        f"Approval: {approval['time']}, {describe_event(approval)}"
        if approval
        else "Approval: none at the time.",
        f"Input SHA-256: {found['input_sha256']}",
        f"Mapping SHA-256: {found['mapping_sha256']}",
        *([f"Replay: {'the same score' if matches else 'ANOTHER SCORE'}."] if "replay" in found else []),
    )
    raise typer.Exit(0 if matches else VerificationFailed.exit_code)


@app.command()
def patient(
    context: typer.Context, patient_id: Annotated[str, typer.Argument(metavar="ID")], as_json: Json = False
) -> None:
    """Which versions used or scored a patient."""
    from wardflow.operations.audit.tracing import trace_patient
    from wardflow.registry.looks import record_look

    found = trace_patient(_registry(context), patient_id)
    recorded = record_look(workspace(context), "audit patient")
    used = ([use["model"], use["split"], use["records"]] for use in found["used_by"])
    scored = (
        [s["model"], s["time"], len(s["prediction_ids"]), s["prediction_ids"][-1]] for s in found["scored_by"]
    )
    emit(
        as_json,
        {**found, "look_recorded": recorded},
        *(["This patient was forgotten."] if found["forgotten"] else []),
        columns(["Used by", "Split", "Stays or records"], used)
        if found["used_by"]
        else "No version used this patient.",
        *(
            [f"Unknown for retired versions: {', '.join(found['unknown_for'])}."]
            if found["unknown_for"]
            else []
        ),
        "",
        columns(["Scored by", "When", "Predictions", "The last"], scored)
        if found["scored_by"]
        else "None scored them.",
    )


@app.command()
def export(
    context: typer.Context,
    model: ModelName,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: audit-MODEL, here.")] = None,
    as_json: Json = False,
) -> None:
    """Write a pack that verifies by itself. Model card, lineage and bill of materials; no patient data."""
    from wardflow.operations.audit.pack import export_pack
    from wardflow.registry.looks import record_look

    name = _registry(context).resolve(model).name
    recorded = record_look(workspace(context), "audit export", name)
    done = export_pack(_registry(context), name, out or Path(f"audit-{name.replace('@', '-')}"))
    emit(as_json, {**done, "look_recorded": recorded}, f"Wrote {done['pack']}. Start with {done['card']}")


@app.command()
def looks(context: typer.Context, as_json: Json = False) -> None:
    """Who ran explain, audit patient, audit prediction or audit export, and when."""

    found = [entry for entry in _registry(context).history if entry["event"] == "looked"]
    rows = ([e["number"], e["time"], e["account"], e["command"], e["model"] or ""] for e in found)
    text = columns(["Entry", "When", "Account", "Command", "Model"], rows)
    emit(as_json, {"looks": found}, text if found else "No look is recorded.")


def _registry(context: typer.Context) -> "Registry":
    from wardflow.registry.registry import Registry

    place = workspace(context)
    context.with_resource(place.using_data())  # `forget` waits until the command ends.
    return Registry.open(place)


def _brief(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    if isinstance(value, str):
        return value[:12] if len(value) == 64 and value.isalnum() else value
    return "none" if value is None else json.dumps(value)
