"""The command that looks for drift."""

from typing import TYPE_CHECKING, Annotated

import typer

from wardflow.cli.common import Format, Json, ModelName, directory, emit

if TYPE_CHECKING:
    from wardflow.operations.monitor.results import PerformanceRow

app = typer.Typer()


@app.command()
def monitor(
    context: typer.Context,
    model: ModelName,
    path: Annotated[
        str, typer.Argument(metavar="PATH", help="New stays or ECGs. Labels are used if they are there.")
    ],
    format: Format = None,
    as_json: Json = False,
) -> None:
    """Name what changed between a model's training data and new data."""
    from wardflow.operations.loading import load_model
    from wardflow.operations.monitor.run import monitor_model

    result = monitor_model(load_model(directory(context), model), path, format)
    size = f" in about {result['patients']:,} patients" if result["checks"] else ""
    emit(
        as_json,
        result,
        f"{result['model']}: {result['status']}{size}.",
        *(f"  - {cause}" for cause in result["causes"]),
        *map(_performance, result["performance"]),
        *result["notes"],
        f"Report: {result['report']}",
    )


def _performance(row: "PerformanceRow") -> str:
    outcome = f" for {row['outcome']}" if row["outcome"] else ""
    site = f" at site {row['site']}" if row["site"] else ""
    new, old = row["auroc"]["value"], row["reference_auroc"]["value"]
    return f"AUROC{outcome}{site}: {new:.3f}, against {old:.3f} on held-out patients."
