"""The command that shows a newcomer a report, an explained alert and what to try next."""

import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

import typer

from wardflow.cli.common import Json, emit
from wardflow.cli.pipeline import Folder, run_stages

app = typer.Typer()


@app.command()
def demo(folder: Folder = Path("demo"), as_json: Json = False) -> None:
    """Run the whole pipeline on a made-up hospital, explain one alert, and say what to try next."""
    from wardflow.registry.registry import Registry
    from wardflow.tasks.create import demo_workspace
    from wardflow.tasks.demo_alert import explain_an_alert

    place = demo_workspace(folder)
    exit_code, content, lines = run_stages(place, [])
    if exit_code == 0:
        content["alert"] = alert = explain_an_alert(place, place.root / "alert.html")
        lines += _alert_lines(alert) if alert else []
        newest = Registry.open(place).resolve("icu@latest").name
        there = shlex.join([_own_command(), "-C", str(folder)])
        lines += [
            "Next, approve the model and score the whole hospital with it:",
            f"  {there} promote {newest} --by NAME --reason TEXT",
            f"  {there} score icu {shlex.quote(str(place.source_path('icu')))} --out scores.csv",
        ]
    emit(as_json, content, *lines)
    raise typer.Exit(exit_code)


def _own_command() -> str:
    """As the user must type it: `make demo` leaves its environment off the PATH."""
    return (
        "wardflow"
        if shutil.which("wardflow")
        else os.path.relpath(Path(sys.executable).with_name("wardflow"))
    )


def _alert_lines(alert: dict[str, Any]) -> list[str]:
    def why(one: dict[str, Any]) -> str:
        if one["by"] == "timing":
            return "when it was measured"
        return f"{one['value']:g} {one['unit']}".rstrip() + f", where {one['usual']:g} is usual"

    return [
        f"Stay {alert['stay_id']} alerted in hour {alert['hour']}, before its onset, at a risk of {alert['risk']:.0%}:",
        *(f"  {one['name']}: {why(one)}" for one in alert["reasons"]),
        f"That stay, hour by hour: {alert['page']}",
    ]
