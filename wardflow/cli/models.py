"""Commands on registered models."""

from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from wardflow.cli.common import (
    AllowCode,
    Format,
    Json,
    ModelOrFile,
    columns,
    emit,
    figures,
    moment,
    scorer,
    workspace,
)
from wardflow.core.errors import ConfigError

app = typer.Typer()
CAUTIONS_SHOWN = 8


@app.command()
def models(context: typer.Context, as_json: Json = False) -> None:
    """List every version."""
    from wardflow.operations.status import list_versions

    found = list_versions(workspace(context))
    rows = (
        [
            v["model"],
            v["status"],
            moment(v["created"]),
            figures(v["metrics"])
            + (f" (those of {v['tested_as']})" if v["tested_as"] else "")
            + (" (synthetic)" if v["synthetic"] else ""),
            v["outcome"],
        ]
        for v in found
    )
    text = columns(["Model", "Status", "Registered", "On test patients", "Outcome"], rows)
    emit(as_json, {"models": found}, text if found else "No versions yet. `wardflow run` makes them.")


@app.command()
def score(
    context: typer.Context,
    model: ModelOrFile,
    path: Annotated[str, typer.Argument(metavar="PATH", help="A file or folder. Labels are not needed.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Ends in .parquet or .csv.")],
    format: Format = None,
    reasons: Annotated[
        bool, typer.Option("--reasons", help="Add the variables that raised each ICU alert most.")
    ] = False,
    allow_code: AllowCode = False,
    as_json: Json = False,
) -> None:
    """Score new stays or ECGs."""
    from wardflow.operations.loading import LoadedModel
    from wardflow.operations.output import score_writer

    write = score_writer(out)
    loaded = scorer(context, model, allow_code)
    # Locked so that `forget` finds the file, if it is in data/scores/.
    with loaded.workspace.using_data() if isinstance(loaded, LoadedModel) else nullcontext():
        scores = loaded.score(path, format, reasons=reasons)
        write(scores)
    withheld, cautions = (scores[name].value_counts().to_dict() for name in ("not_scored", "caution"))
    emit(
        as_json,
        {
            "model": loaded.version.name,
            "rows": len(scores),
            "not_scored": withheld,
            "cautions": cautions,
            "out": out,
        },
        f"{loaded.version.name} wrote {len(scores):,} rows to {out}.",
        *(f"  not scored, {reason}: {count:,}" for reason, count in withheld.items()),
        *(f"  caution, {text}: {count:,}" for text, count in islice(cautions.items(), CAUTIONS_SHOWN)),
        *(
            [f"  {sum(cautions.values()):,} rows have a caution in all."]
            if len(cautions) > CAUTIONS_SHOWN
            else []
        ),
    )


@app.command()
def explain(
    context: typer.Context,
    model: ModelOrFile,
    path: Annotated[str, typer.Argument(metavar="PATH", help="One stay or recording.")],
    out: Annotated[Path, typer.Option(metavar="FILE.html", help="The page. It will hold patient data.")],
    format: Format = None,
    allow_code: AllowCode = False,
    as_json: Json = False,
) -> None:
    """Show what drove a model's scores for one stay or recording."""
    from wardflow.core.files import write_text
    from wardflow.operations.loading import LoadedModel
    from wardflow.registry.looks import is_read_only

    if out.suffix.lower() not in (".html", ".htm"):
        raise ConfigError("--out must name a file that ends in .html.")
    loaded = scorer(context, model, allow_code)
    out.parent.mkdir(parents=True, exist_ok=True)
    page, alerts = loaded.explain_with_reasons(path, format, as_json, out.parent)
    write_text(out, page)
    is_recorded = isinstance(loaded, LoadedModel) and not is_read_only(loaded.workspace)
    done = {"model": loaded.version.name, "out": out, "look_recorded": is_recorded}
    emit(as_json, {**done, "alerts": alerts}, f"Wrote {out}")
