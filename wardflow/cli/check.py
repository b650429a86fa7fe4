"""The dry run over the sources."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

import typer

from wardflow.cli.common import Json, columns, emit, workspace
from wardflow.core.errors import DataRefused

if TYPE_CHECKING:
    from wardflow.core.check_report import CheckReport

app = typer.Typer()


@app.command()
def check(context: typer.Context, as_json: Json = False) -> None:
    """Say what maps, what does not, and what would be set aside. Exits 3 if `run` would refuse."""
    from wardflow.tasks.check import check_sources

    reports = check_sources(workspace(context))
    code = DataRefused.exit_code if any(report.refusal for report in reports.values()) else 0
    content = {"branches": {branch: asdict(report) for branch, report in reports.items()}, "exit_code": code}
    emit(as_json, content, "\n\n".join(text for item in reports.items() for text in _paragraphs(*item)))
    raise typer.Exit(code)


def _paragraphs(branch: str, report: "CheckReport") -> Iterator[str]:
    for table in report.tables:
        if table.rows:
            rows = ([_cell(value) for value in row] for row in table.rows)
            yield f"{branch}: {table.title}\n{columns(table.header, rows)}"
    if report.remarks:
        yield "\n".join(report.remarks)
    if report.refusal:
        yield f"{branch}: `run` would refuse these data.\n{report.refusal}"
    else:
        yield f"{branch}: `run` would accept these data."


def _cell(value: str | int | None) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    # A code comes from the export, and must not steer the terminal.
    return "-" if value is None else "".join(c if c.isprintable() else " " for c in value)
