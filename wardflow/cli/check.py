"""The dry run over the sources."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wardflow.cli.common import Json, columns, emit, workspace
from wardflow.core.errors import ConfigError

if TYPE_CHECKING:
    from wardflow.core.check_report import CheckReport

app = typer.Typer()


@app.command()
def check(
    context: typer.Context,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Also write the ICU labels and hourly values, which are patient data."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Say what maps, what does not, and what would be set aside. Exits 3 if `run` would refuse."""
    from wardflow.tasks.check import check_sources

    reports = check_sources(workspace(context), out)
    wrong = [f"{name}: {r.refusal}" for name, r in reports.items() if r.exit_code == ConfigError.exit_code]
    code = ConfigError.exit_code if wrong else max((r.exit_code for r in reports.values()), default=0)
    content = {"branches": {branch: asdict(report) for branch, report in reports.items()}, "exit_code": code}
    error = {"error": "\n".join(wrong)} if wrong else {}
    emit(
        as_json, content | error, "\n\n".join(text for item in reports.items() for text in _paragraphs(*item))
    )
    if wrong:
        typer.echo(f"Error: {error['error']}", err=True)
    raise typer.Exit(code)


def _paragraphs(branch: str, report: "CheckReport") -> Iterator[str]:
    for table in report.tables:
        if table.rows:
            rows = ([_cell(value) for value in row] for row in table.rows)
            yield f"{branch}: {table.title}\n{columns(table.header, rows)}"
    if report.remarks:
        yield "\n".join(report.remarks)
    if report.exit_code == ConfigError.exit_code:
        yield f"{branch}: `run` would refuse these settings.\n{report.refusal}"
    elif report.refusal:
        yield f"{branch}: `run` would refuse these data.\n{report.refusal}"
    else:
        yield f"{branch}: `run` would accept these data."


def _cell(value: str | int | None) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    # A code comes from the export, and must not steer the terminal.
    return "-" if value is None else "".join(c if c.isprintable() else " " for c in value)
