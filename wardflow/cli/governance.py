"""Commands that change the champion or its mapping, remove data, or keep the workspace safe."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wardflow.cli.common import Json, ModelName, emit, workspace

if TYPE_CHECKING:
    from wardflow.workspace import Workspace

app = typer.Typer()

Numbered = Annotated[str, typer.Argument(metavar="MODEL", help="A numbered version, such as icu@3.")]
By = Annotated[str, typer.Option(metavar="NAME", help="Who decides. The system account is recorded too.")]
Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why. Auditors read it, so name no patient.")]
NO_REASON = "none given"


@app.command()
def promote(
    context: typer.Context,
    model: Numbered,
    by: By,
    reason: Reason,
    override: Annotated[
        bool, typer.Option("--override", help="Promote against the gate, on the record.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Make a version that passed its gate the champion."""
    from wardflow.registry import promotion

    place = workspace(context)
    event = promotion.promote(place, model, by, reason, override=override)
    _refresh(place)
    emit(as_json, event, f"{event['model']} is the champion{', by override' if event['override'] else ''}.")


@app.command()
def rollback(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The model, without a version: icu.")],
    by: By,
    reason: Reason,
    as_json: Json = False,
) -> None:
    """Return to the previous champion."""
    from wardflow.registry import promotion

    place = workspace(context)
    event = promotion.rollback(place, name, by, reason)
    _refresh(place)
    emit(as_json, event, f"{event['champion']} is the champion again, in place of {event['model']}.")


@app.command()
def remap(
    context: typer.Context,
    model: ModelName,
    by: By,
    reason: Reason,
    on: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="The export to compare on. Default: scoring.path, or the source."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would change.")] = False,
    as_json: Json = False,
) -> None:
    """Give a version the mapping in params.yaml, and show what changes in its scores."""
    from wardflow.operations import remap as remapping

    place = workspace(context)
    event = remapping.remap(place, model, by, reason, on, record=not dry_run)
    if not dry_run:
        _refresh(place)
    effect = event["effect"]
    lines = [f"The mapping differs in {', '.join(event['changed'])}."]
    for when in ("before", "after"):
        counts = ", ".join(f"{name.replace('_', ' ')}: {count}" for name, count in effect[when].items())
        lines.append(f"{when.capitalize()}: {counts}")
    if "risks_changed" in effect:
        alerts = "" if effect["alerts_changed"] is None else f", and {effect['alerts_changed']:,} alerts"
        lines.append(
            f"{effect['risks_changed']:,} risks change, by up to {effect['largest_change']}{alerts}."
        )
    done = (
        "Nothing was recorded." if dry_run else f"{event['model']} reads exports by this mapping from now on."
    )
    emit(as_json, event, *lines, done)


@app.command()
def retire(
    context: typer.Context, model: Numbered, by: By = "", reason: Reason = NO_REASON, as_json: Json = False
) -> None:
    """Drop a version's data. Its record and report stay."""
    from wardflow.operations import removal

    place = workspace(context)
    done = removal.retire(place, model, by or _account(), reason)
    _refresh(place)
    emit(as_json, done, f"{done['model']} is retired, and the data that only it used are gone.")


@app.command()
def forget(
    context: typer.Context,
    patient: Annotated[
        str, typer.Argument(metavar="PATIENT", help="The patient's id, as the export spells it.")
    ],
    by: By = "",
    reason: Reason = NO_REASON,
    as_json: Json = False,
) -> None:
    """Remove a patient from all stored data, and from later runs."""
    from wardflow.operations import removal

    place = workspace(context)
    done = removal.forget(place, patient, by or _account(), reason)
    _refresh(place)
    lines = [
        f"Removed from the data of {', '.join(done['versions']) or 'no version'}, and from "
        f"{done['prediction_batches']} batches of predictions. Later runs leave the patient out.",
        "Trained weights stay as they are: run again for a model that never saw the patient.",
        "Run `wardflow backup` to remove the patient from the remote too.",
    ]
    unknown = "No stored data hold that id; check its spelling. Later runs will leave it out."
    emit(as_json, done, *(lines if done["found"] else [unknown]))


@app.command()
def backup(
    context: typer.Context,
    remote: Annotated[
        str | None,
        typer.Argument(metavar="REMOTE", help="A folder or s3://bucket/path. Default: backup.remote."),
    ] = None,
    wait: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="Wait this long for a run to end.")
    ] = 0,
    as_json: Json = False,
) -> None:
    """Back up to a DVC remote. Sends parameters, registry, pinned data and the prediction log."""
    from wardflow.operations import backup as backups

    done = backups.backup(workspace(context), remote and backups.absolute(remote, Path.cwd()), wait)
    emit(as_json, done, f"The remote holds all {done['files']:,} files; {done['sent']:,} were new to it.")


@app.command()
def restore(
    remote: str, folder: Annotated[Path, typer.Argument(metavar="DIR")], as_json: Json = False
) -> None:
    """Rebuild a workspace from a backup, and verify it."""
    from wardflow.operations import backup as backups

    place = backups.restore(remote, folder)
    emit(as_json, {"workspace": place.root}, f"Restored {place.root}. It verifies.")


def _refresh(place: "Workspace") -> None:
    from wardflow.operations.report import write_index

    write_index(place)


def _account() -> str:
    import getpass

    return getpass.getuser()
