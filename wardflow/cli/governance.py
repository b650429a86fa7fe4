"""Commands that remove data, or keep the workspace safe."""

from pathlib import Path
from typing import Annotated

import typer

from wardflow.cli.common import By, Json, Numbered, Reason, emit, refresh_pages, workspace
from wardflow.core.processes import account

app = typer.Typer()

Wait = Annotated[
    float, typer.Option(min=0, metavar="SECONDS", help="Wait this long for a run or backup to end.")
]
NO_REASON = "none given"


@app.command()
def retire(
    context: typer.Context, model: Numbered, by: By = "", reason: Reason = NO_REASON, as_json: Json = False
) -> None:
    """Drop a version's data. Its record and report stay."""
    from wardflow.operations import removal

    place = workspace(context)
    done = removal.retire(place, model, by or account(), reason)
    refresh_pages(place)
    emit(as_json, done, f"{done['model']} is retired, and the data that only it used are gone.")


@app.command()
def forget(
    context: typer.Context,
    patient: Annotated[
        str, typer.Argument(metavar="PATIENT", help="The patient's id, as the export spells it.")
    ],
    by: By,
    reason: Reason,
    wait: Wait = 0,
    as_json: Json = False,
) -> None:
    """Remove a patient from all stored data, and from later runs."""
    from wardflow.operations import removal

    place = workspace(context)
    done = removal.forget(place, patient, by, reason, wait)
    refresh_pages(place)
    if not done["found"]:
        why = "No stored data hold that id; check its spelling"
        why = "That is the id of a stay or record, not of a patient" if done["is_record_id"] else why
        why = "That id was forgotten before" if done["was_forgotten"] else why
        emit(as_json, done, f"{why}. Nothing was deleted, and later runs leave out a patient with that id.")
        return
    emit(
        as_json,
        done,
        "Removed from caches and logs, and from:",
        f"  versions: {', '.join(done['versions']) or 'none'}",
        f"  batches of predictions: {done['prediction_batches']}",
        f"  files of scores: {', '.join(done['score_files']) or 'none'}",
        *([f"Merged ids that went with them: {done['merged_ids']}"] if done["merged_ids"] else []),
        *(f"NOT CLEANED, and it may hold the patient: {name}" for name in done["other_files"]),
        "Later runs leave the patient out. Scores outside data/scores/ are yours to mend.",
        "Trained weights stay as they are: run again for a model that never saw the patient.",
        "Run `wardflow backup` to remove the patient from the remote too.",
    )


@app.command()
def backup(
    context: typer.Context,
    remote: Annotated[
        str | None,
        typer.Argument(metavar="REMOTE", help="A folder or s3://bucket/path. Default: backup.remote."),
    ] = None,
    wait: Wait = 0,
    as_json: Json = False,
) -> None:
    """Back up to a DVC remote. Sends parameters, registry, pinned data and the prediction log."""
    from wardflow.operations import backup as backups

    done = backups.backup(workspace(context), remote and backups.absolute(remote, Path.cwd()), wait)
    foreign = f"{done['foreign']:,} other files there belong to no backup, so `forget` does not reach them."
    emit(
        as_json,
        done,
        f"The remote holds all {done['files']:,} files; {done['sent']:,} were new to it.",
        *([foreign] if done["foreign"] else []),
    )


@app.command()
def restore(
    remote: str, folder: Annotated[Path, typer.Argument(metavar="DIR")], as_json: Json = False
) -> None:
    """Rebuild a workspace from a backup, and verify it."""
    from wardflow.operations import backup as backups

    place = backups.restore(remote, folder)
    emit(as_json, {"workspace": place.root}, f"Restored {place.root}. It verifies.")
