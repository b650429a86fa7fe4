"""Commands for running unattended."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wardflow.cli.common import Json, columns, emit, moment, workspace
from wardflow.core.errors import VerificationFailed

if TYPE_CHECKING:
    from wardflow.operations.status import FlowStatus

app = typer.Typer()


@app.command()
def status(context: typer.Context, as_json: Json = False) -> None:
    """Say what ran, what is next and what needs a person. Exit code 4 if a flow is overdue."""
    from wardflow.operations.status import workspace_status

    found = workspace_status(workspace(context))
    flows = ([name, _last(flow), flow["next"] or "not scheduled"] for name, flow in found["flows"].items())
    branches = (
        [name, b["latest"] or "none", b["champion"] or "none"] for name, b in found["branches"].items()
    )
    emit(
        as_json,
        found,
        columns(["Flow", "Last run", "Next"], flows),
        "",
        columns(["Model", "Latest", "Champion"], branches),
        "",
        "Needs a person:" if found["needs_a_person"] else "Nothing needs a person.",
        *(f"  {need}" for need in found["needs_a_person"]),
        *([f"Report: {found['report']}"] if found["report"] else []),
    )
    raise typer.Exit(
        VerificationFailed.exit_code if any(f["overdue"] for f in found["flows"].values()) else 0
    )


def _last(flow: "FlowStatus") -> str:
    if flow["running"]:
        return "running now"
    last = flow["last"]
    return f"{moment(last['started'])}, exit code {last['exit_code']}" if last else "never"


@app.command()
def serve(context: typer.Context, as_json: Json = False) -> None:
    """Run the flows on their schedules. Serves Prefect's UI too, until stopped."""
    from wardflow.flows import serve as serving

    serving.serve(workspace(context))
    emit(as_json, {"stopped": True}, "Stopped.")


@app.command()
def api(
    context: typer.Context,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes a free one.")] = 8420,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Any but loopback needs TLS.")] = "127.0.0.1",
    tls_cert: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A certificate chain, in PEM.")
    ] = None,
    tls_key: Annotated[Path | None, typer.Option(metavar="FILE", help="Its private key, in PEM.")] = None,
    workers: Annotated[int, typer.Option(metavar="N", min=1, max=64, help="Processes that score.")] = 2,
    as_json: Json = False,
) -> None:
    """Answer requests for scores over HTTP. It serves until stopped."""
    from wardflow.api import server

    server.serve(workspace(context), server.Address(host, port, tls_cert, tls_key), workers)
    emit(as_json, {"stopped": True}, "Stopped.")


@app.command()
def trigger(
    context: typer.Context,
    flow: Annotated[str, typer.Argument(metavar="FLOW", help="retrain, score or monitor.")],
    key: Annotated[str | None, typer.Option(help="Triggers with the same key are one run.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the run, and exit with its code.")] = False,
    as_json: Json = False,
) -> None:
    """Ask `wardflow serve` for a run."""
    from wardflow.flows import trigger as triggers

    run = triggers.trigger(workspace(context), flow, key=key, wait=wait)
    ending = f", exit code {run['exit_code']}. `wardflow status` has the details" if wait else ""
    emit(as_json, run, f"{flow} run {run['run']}: {run['state']}{ending}.")
    raise typer.Exit(run["exit_code"])
