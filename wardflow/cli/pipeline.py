"""Commands that make a workspace, explain its settings and run it."""

import sys
from dataclasses import asdict
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wardflow.cli.common import Json, emit, figures, workspace
from wardflow.cli.validation import validation_lines
from wardflow.core.branch import BRANCHES, branch_named
from wardflow.core.errors import ConfigError

if TYPE_CHECKING:
    from wardflow.core.workspace import Workspace

app = typer.Typer()

Folder = Annotated[Path, typer.Argument(metavar="DIR")]


def init(
    folder: Folder,
    encoding: Annotated[
        str, typer.Option(metavar="NAME", help="Of tables that are text, such as cp1252 or utf-16.")
    ] = "utf-8",
    as_json: Json = False,
    **options: str | None,
) -> None:
    """Make a workspace for your exports. Says what it decides, and leaves the rest open in params.yaml."""
    from wardflow.tasks.create import init_workspace

    sources = {}
    for branch, option in options.items():
        if option is not None:
            format, _, path = option.partition("=")
            if not path:
                raise ConfigError(f"--{branch} takes FORMAT=PATH. `wardflow init --help` lists the formats.")
            sources[branch] = (format, path)
    made, questions = init_workspace(folder, sources, encoding)
    emit(
        as_json,
        {"workspace": made.root, "params": made.params_file, "open": questions},
        f"Made {made.params_file}",
        *(["It leaves these open. Write your answer in place of each ???:"] if questions else []),
        *(f"  {key}: {question}" for key, question in questions.items()),
        f"Next: `wardflow -C {folder} check` for a dry run, or `wardflow -C {folder} run`.",
    )


def _source_option(branch: str) -> Parameter:
    option = typer.Option(metavar="FORMAT=PATH", help=f"{branch_named(branch).formats}.")
    return Parameter(branch, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[str | None, option])


# Typer makes a command's options from its signature: here one for each branch, such as --icu.
_fixed = list(signature(init).parameters.values())[:-1]
vars(init)["__signature__"] = Signature([*_fixed, *map(_source_option, BRANCHES)])
app.command()(init)


@app.command()
def settings(
    key: Annotated[
        str,
        typer.Argument(metavar="[KEY]", help="A section or one setting, such as serve or icu.task.outcome."),
    ] = "",
    as_json: Json = False,
) -> None:
    """List the settings of params.yaml, with their defaults and meanings. Needs no workspace."""
    from wardflow.config.reference import as_text, settings_under

    found = settings_under(key)
    emit(as_json, {"settings": [asdict(setting) for setting in found]}, as_text(found))


@app.command()
def run(
    context: typer.Context,
    stages: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[STAGE]...", help="Go only as far as these: icu_select, validate, ecg, or a model."
        ),
    ] = None,
    wait: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="Wait this long for another run.")
    ] = 0,
    as_of: Annotated[
        str | None, typer.Option(metavar="DATE", help="Use only ICU data known by then.")
    ] = None,
    rehash: Annotated[
        bool, typer.Option("--rehash", help="Read every byte, even if no file's size or times have changed.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Validate, train, evaluate and register whatever has changed."""
    exit_code, content, lines = run_stages(workspace(context), stages or [], wait, as_of, rehash)
    emit(as_json, content, *lines)
    raise typer.Exit(exit_code)


def run_stages(
    place: "Workspace", stages: list[str], wait_s: float = 0, as_of: str | None = None, rehash: bool = False
) -> tuple[int, dict[str, object], list[str]]:
    """The exit code, and what to print for a program and for a person."""
    from wardflow.flows.retrain import retrain
    from wardflow.registry.registry import Registry

    try:
        result = retrain(place.root, stages, wait_s=wait_s, as_of=as_of, rehash=rehash)
    except KeyboardInterrupt:
        print("Interrupted. Finished stages are kept: run again to go on.", file=sys.stderr)
        raise
    new = [Registry.open(place).versions[name] for name in result.details["registered"]]
    lines = [f"Registered {version.name}: {figures(version.headline)}" for version in new] or [
        "No new version."
    ]
    if any(version.synthetic for version in new):
        lines.append("The data are synthetic: these results say nothing about real patients.")
    for event in result.events:
        if event.event == "awaits approval":
            lines.append(event.text)
        else:
            print(f"{event.event.capitalize()}. {event.text}", file=sys.stderr)
    lines[:0] = validation_lines(tried := result.details.get("validation", {}))
    # The report holds test figures, and none of what was tried.
    report = place.latest_report if place.latest_report.exists() and not tried else None
    lines += [f"Report: {report}"] if report else []
    return result.exit_code, {**result.plain(), "report": report}, lines


@app.command()
def fetch(
    dataset: Annotated[
        str,
        typer.Argument(
            metavar="DATASET", help="sepsis-2019, mortality-2012, ptb-xl, mimic-iv-demo, cudb, vfdb or mitdb."
        ),
    ],
    folder: Folder,
    mirror: Annotated[
        str | None, typer.Option(metavar="URL", help="Your own copy of PhysioNet's bucket.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Download an open PhysioNet dataset. Resumes, and checks every file."""
    from wardflow.operations import fetch as downloads

    done = downloads.fetch(dataset.lower(), folder, mirror or downloads.BUCKET)
    emit(
        as_json,
        done,
        f"{done['files']:,} files are in {folder} and match their checksums; {done['downloaded']:,} were downloaded.",
        f"Credit and licence: {done['credit']}",
    )
