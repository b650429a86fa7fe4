"""Commands on registered models."""

from pathlib import Path
from typing import Annotated

import typer

from wardflow.cli.common import Json, ModelName, columns, directory, emit, figures, workspace

app = typer.Typer()


@app.command()
def status(context: typer.Context, as_json: Json = False) -> None:
    """Say what ran last, and which versions are current."""
    from wardflow.operations.status import workspace_status

    found = workspace_status(workspace(context))
    last = found["last_run"]
    lines = ["A run is going on now."] if found["running"] else []
    lines.append(
        f"Last run: {last['started']}, exit code {last['exit_code']}." if last else "No run has finished yet."
    )
    for name, outcome in (last["stages"] if last else {}).items():
        if outcome["status"] == "failed":
            lines.append(f"  {name} failed: {outcome['message']}")
    rows = ([name, b["latest"] or "none", b["champion"] or "none"] for name, b in found["branches"].items())
    lines.append(columns(["Branch", "Latest", "Champion"], rows))
    if found["report"]:
        lines.append(f"Report: {found['report']}")
    emit(as_json, found, *lines)


@app.command()
def models(context: typer.Context, as_json: Json = False) -> None:
    """List every version."""
    from wardflow.operations.status import list_versions

    found = list_versions(workspace(context))
    rows = (
        [
            v["model"],
            v["status"],
            v["created"],
            figures(v["metrics"]) + (" (synthetic)" if v["synthetic"] else ""),
        ]
        for v in found
    )
    text = columns(["Model", "Status", "Registered", "On test patients"], rows)
    emit(as_json, {"models": found}, text if found else "No versions yet. `wardflow run` makes them.")


@app.command()
def score(
    context: typer.Context,
    model: ModelName,
    path: Annotated[Path, typer.Argument(help="A file or folder. Labels are not needed.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Ends in .parquet or .csv.")],
    format: Annotated[str | None, typer.Option(help="By default, that of the workspace's source.")] = None,
    as_json: Json = False,
) -> None:
    """Score new stays or ECGs."""
    from wardflow.operations.loading import load_model
    from wardflow.operations.output import score_writer

    write = score_writer(out)
    loaded = load_model(directory(context), model)
    scores = loaded.score(path, format)
    write(scores)
    reasons = scores["not_scored"].value_counts().to_dict()
    emit(
        as_json,
        {"model": loaded.version.name, "rows": len(scores), "not_scored": reasons, "out": out},
        f"{loaded.version.name} wrote {len(scores):,} rows to {out}.",
        *(f"  not scored, {reason}: {count:,}" for reason, count in reasons.items()),
    )
