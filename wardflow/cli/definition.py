"""The command that prints a built-in outcome or derived variable."""

from typing import Annotated

import typer

from wardflow.cli.common import Json, emit
from wardflow.core.branch import BRANCHES, branch_named
from wardflow.core.errors import ConfigError, suggest

app = typer.Typer()


@app.command()
def definition(
    name: Annotated[str, typer.Argument(metavar="[NAME]", help="Such as sepsis-3, aki or sofa.")] = "",
    as_json: Json = False,
) -> None:
    """Print a built-in outcome or score as lines for params.yaml, or list them. Needs no workspace."""
    known = {name: text for branch in BRANCHES for name, text in branch_named(branch).definitions().items()}
    if not name:
        emit(as_json, {"names": list(known)}, "\n".join(known))
    elif name in known:
        emit(as_json, {"name": name, "yaml": known[name]}, known[name].rstrip())
    else:
        raise ConfigError(f"There is no built-in definition {name!r}. {suggest(name, known)}")
