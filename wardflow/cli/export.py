"""The command that writes a version as one file."""

from pathlib import Path
from typing import Annotated

import typer

from wardflow.cli.common import Json, ModelName, directory, emit

app = typer.Typer()


@app.command()
def export(
    context: typer.Context,
    model: ModelName,
    out: Annotated[Path, typer.Option(metavar="FILE.wardflow", help="It holds no patient's rows.")],
    mlflow: Annotated[
        bool, typer.Option("--mlflow", help="Also write FILE.mlflow, a folder for `mlflow models serve`.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Write a version as one file, which scores with no workspace."""
    from wardflow.operations.loading import load_model
    from wardflow.operations.portable.export import export_model

    done = export_model(load_model(directory(context), model), out, mlflow=mlflow)
    emit(
        as_json,
        done,
        f"Wrote {done['model']} ({done['status']}) to {out}.",
        f"SHA-256: {done['sha256']}",
        *([f"MLflow model: {done['mlflow']}"] if mlflow else []),
        *(f"It runs {name}, so whoever loads it must allow that." for name in done["own_code"]),
    )
