"""The `wardflow` command. Commands import what they need when they run, so that --help is quick."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from wardflow.cli import (
    approvals,
    audit,
    check,
    definition,
    demo,
    evaluate,
    export,
    governance,
    models,
    monitor,
    operate,
    pipeline,
)
from wardflow.core.cores import use_one_thread
from wardflow.core.errors import WardflowError, safe_message
from wardflow.core.processes import collect_less_often
from wardflow.core.progress import show_progress

# A pretty traceback would print local variables, and with them patients' values.
app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
app.add_typer(demo.app)
app.add_typer(pipeline.app)
app.add_typer(check.app)
app.add_typer(definition.app)
app.add_typer(models.app)
app.add_typer(evaluate.app)
app.add_typer(monitor.app)
app.add_typer(export.app)
app.add_typer(operate.app)
app.add_typer(approvals.app)
app.add_typer(governance.app)
app.add_typer(audit.app, name="audit")


@app.callback()
def options(
    context: typer.Context,
    folder: Annotated[Path, typer.Option("-C", metavar="DIR", help="The workspace.")] = Path(),
) -> None:
    """Validated, explained and versioned models from a hospital's ICU and ECG exports.

    Exit codes: 0 done, 1 crash, 2 wrong call or configuration, 3 data refused, 4 gate or verification
    failed, 5 workspace busy.
    """
    context.obj = folder


def main() -> None:
    os.umask(0o077)
    collect_less_often()
    use_one_thread()
    show_progress()
    try:
        app(prog_name="wardflow")
    except Exception as error:
        if not isinstance(error, WardflowError) and os.environ.get("WARDFLOW_TRACEBACK"):
            raise
        known = isinstance(error, WardflowError | OSError)
        hint = "" if known else " WARDFLOW_TRACEBACK=1 shows the details, which may quote patient data."
        _fail(safe_message(error) + hint, error.exit_code if isinstance(error, WardflowError) else 1)


def _fail(message: str, code: int) -> None:
    if "--json" in sys.argv:
        print(json.dumps({"error": message, "exit_code": code}))
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(code)
