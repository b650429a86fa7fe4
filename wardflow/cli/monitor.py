"""The command that looks for drift."""

from typing import TYPE_CHECKING, Annotated

import typer

from wardflow.cli.common import AllowCode, Format, Json, ModelOrFile, emit, scorer

if TYPE_CHECKING:
    from wardflow.operations.monitor.results import PerformanceRow

app = typer.Typer()


@app.command()
def monitor(
    context: typer.Context,
    model: ModelOrFile,
    path: Annotated[
        str, typer.Argument(metavar="PATH", help="New stays or ECGs. Labels are used if they are there.")
    ],
    format: Format = None,
    allow_code: AllowCode = False,
    as_json: Json = False,
) -> None:
    """Name what changed between a model's training data and new data."""
    from wardflow.operations.loading import LoadedModel
    from wardflow.operations.monitor.run import monitor_model
    from wardflow.operations.portable.monitor import monitor_file

    loaded = scorer(context, model, allow_code)
    if isinstance(loaded, LoadedModel):
        result = monitor_model(loaded, path, format)
    else:
        result = monitor_file(loaded, path, format)
    size = f" in about {result['patients']:,} patients" if result["status"] != "too small to judge" else ""
    emit(
        as_json,
        result,
        f"{result['model']}: {result['status']}{size}.",
        *(f"  - {cause}" for cause in result["causes"]),
        *map(_performance, result["performance"]),
        *result["notes"],
        *([f"Report: {result['report']}"] if result["report"] else []),
    )


def _performance(row: "PerformanceRow") -> str:
    outcome = f" for {row['outcome']}" if row["outcome"] else ""
    site = f" at site {row['site']}" if row["site"] else ""
    new, old = row["auroc"]["value"], row["reference_auroc"]["value"]
    return f"AUROC{outcome}{site}: {new:.3f}, against {old:.3f} on held-out patients."
