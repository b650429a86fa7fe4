"""Commands that change the champion or a version's mapping."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wardflow.cli.common import By, Json, ModelName, Numbered, Reason, emit, refresh_pages, workspace

if TYPE_CHECKING:
    from wardflow.core.workspace import Workspace

app = typer.Typer()
Key = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="An Ed25519 private key to sign with. Needed if there are approvers."),
]


@app.command()
def promote(
    context: typer.Context,
    model: Numbered,
    by: By,
    reason: Reason,
    override: Annotated[
        bool, typer.Option("--override", help="Promote against the gate, on the record.")
    ] = False,
    key: Key = None,
    as_json: Json = False,
) -> None:
    """Make a version that passed its gate the champion."""
    from wardflow.registry import promotion

    place = workspace(context)
    event = promotion.promote(place, model, *_without_ids(place, by, reason), override=override, key_file=key)
    refresh_pages(place)
    emit(as_json, event, f"{event['model']} is the champion{', by override' if event['override'] else ''}.")


@app.command()
def rollback(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The model, without a version: icu.")],
    by: By,
    reason: Reason,
    as_json: Json = False,
) -> None:
    """Return to the previous champion. It never needs a key."""
    from wardflow.registry import promotion

    place = workspace(context)
    event = promotion.rollback(place, name, *_without_ids(place, by, reason))
    refresh_pages(place)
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
    key: Key = None,
    as_json: Json = False,
) -> None:
    """Give a version the mapping in params.yaml, and show what changes in its scores."""
    from wardflow.operations import remap as remapping

    place = workspace(context)
    event = remapping.remap(
        place, model, *_without_ids(place, by, reason), on, record=not dry_run, key_file=key
    )
    if not dry_run:
        refresh_pages(place)
    effect = event["effect"]
    lines = [f"The mapping differs in {', '.join(event['changed'])}."]
    for when, found in (("Before", effect["before"]), ("After", effect["after"])):
        counts = ", ".join(f"{name.replace('_', ' ')}: {count}" for name, count in found.items())
        lines.append(f"{when}: {counts}")
    if "risks_changed" in effect:
        alerts = "" if effect["alerts_changed"] is None else f" {effect['alerts_changed']:,} alerts change."
        lines.append(
            f"{effect['risks_lost']:,} risks are lost, {effect['risks_gained']:,} are new, and "
            f"{effect['risks_changed']:,} change, by up to {effect['largest_change']}.{alerts}"
        )
    done = (
        "Nothing was recorded." if dry_run else f"{event['model']} reads exports by this mapping from now on."
    )
    emit(as_json, event, *lines, done)


def _without_ids(place: "Workspace", by: str, reason: str) -> tuple[str, str]:
    """Mask patients' ids, which could never be taken out of a chained and signed entry."""
    from wardflow.operations.free_text import without_ids

    return without_ids(place, by), without_ids(place, reason)
