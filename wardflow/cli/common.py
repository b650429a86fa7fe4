"""What the commands share: the chosen workspace, and printing for people or for programs."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from wardflow.core.workspace import Workspace
    from wardflow.operations.scorer import Scorer

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Format = Annotated[str | None, typer.Option(help="By default, the one that the version reads.")]
ModelName = Annotated[
    str,
    typer.Argument(metavar="MODEL", help="A name such as icu, with @3, @latest or @champion (the default)."),
]
ModelOrFile = Annotated[
    str,
    typer.Argument(
        metavar="MODEL",
        help="A name such as icu, with @3, @latest or @champion (the default); or an exported FILE.wardflow.",
    ),
]
AllowCode = Annotated[
    bool, typer.Option("--allow-code", help="Run the author's own code in a FILE.wardflow that you trust.")
]
Numbered = Annotated[str, typer.Argument(metavar="MODEL", help="A numbered version, such as icu@3.")]
By = Annotated[str, typer.Option(metavar="NAME", help="Who decides. The system account is recorded too.")]
Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why. Auditors read it, so name no patient.")]


def refresh_pages(place: "Workspace") -> None:
    from wardflow.operations import report

    report.refresh_pages(place)


def workspace(context: typer.Context) -> "Workspace":
    from wardflow.core.workspace import Workspace

    return Workspace.open(directory(context))


def scorer(context: typer.Context, model: str, allow_code: bool) -> "Scorer":
    """A version of the workspace, or an exported one."""
    from wardflow.operations.loading import load_model
    from wardflow.operations.portable.model import PortableModel
    from wardflow.operations.portable.model_file import is_model_file

    if is_model_file(model):
        return PortableModel(model, allow_code=allow_code)
    return load_model(directory(context), model)


def directory(context: typer.Context) -> Path:
    return context.obj


def emit(as_json: bool, content: Mapping[str, object], *lines: str) -> None:
    """Print `content` for a program, or `lines` for a person."""
    print(json.dumps(content, indent=1, default=str) if as_json else "\n".join(lines))


def columns(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Aligned text that is never wrapped or cut, whatever the terminal's width."""
    cells = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def moment(time: str) -> str:
    """A stored time, which is in UTC, to the minute."""
    return f"{time[:16].replace('T', ' ')} UTC"


def figures(headline: dict[str, float | None]) -> str:
    known = {name: value for name, value in headline.items() if value is not None}
    return (
        ", ".join(f"{n} {v:.{3 if abs(v) < 10 else 0}f}" for n, v in known.items())
        or "too few cases to judge"
    )
