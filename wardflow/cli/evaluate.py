"""The command that judges a version on a labelled export."""

from pathlib import Path
from typing import Annotated

import typer

from wardflow.cli.common import AllowCode, Json, ModelOrFile, emit, figures, workspace

app = typer.Typer()


@app.command()
def evaluate(
    context: typer.Context,
    model: ModelOrFile,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="For the report, which holds rounded aggregates only.")
    ],
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="[PATH]", help="An export with outcomes. By default, the source."),
    ] = None,
    logged: Annotated[
        bool,
        typer.Option("--logged", help="Judge the scores in the prediction log, as they were first given."),
    ] = False,
    beside: Annotated[
        list[str] | None,
        typer.Option(
            metavar="MODEL|VARIABLE", help="Another version, or a score in the export. May be repeated."
        ),
    ] = None,
    params: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Another hospital's params.yaml, for its mapping.")
    ] = None,
    allow_code: AllowCode = False,
    as_json: Json = False,
) -> None:
    """Judge a version on patients that it did not learn from, and say what threshold they would need."""
    from wardflow.operations.evaluate.run import PAGE, evaluate_model
    from wardflow.operations.pages.evaluation import findings
    from wardflow.operations.portable.evaluate import evaluate_file
    from wardflow.operations.portable.model_file import is_model_file

    # In `--beside a b`, the parser takes b for an argument.
    words, others = paths or [], beside or []
    path = words.pop(0) if words and (not others or "/" in words[0] or Path(words[0]).exists()) else None
    if words and not others:
        raise typer.BadParameter("Give one PATH.")
    others = [*others, *words]
    if not is_model_file(model):
        result = evaluate_model(
            workspace(context), model, out, path, logged=logged, beside=others, params=params
        )
    elif logged or not path:
        raise typer.BadParameter(
            "A model file has no source and no log. Give a PATH, and leave out --logged."
        )
    else:
        result = evaluate_file(model, path, out, beside=others, params=params, allow_code=allow_code)
    emit(
        as_json,
        {**result, "report": str(out / PAGE)},
        f"{result['model']}: {figures(result['metrics'])}",
        f"On its own test patients: {figures(result['tested_metrics'])}",
        *findings(result),
        *result["notes"],
        f"Report: {out / PAGE}",
    )
