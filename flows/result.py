"""How every flow ends: a record for `status`, notifications, and an exit code."""

import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from wardflow.config.operations import Notify
from wardflow.core.errors import Busy, DataRefused, WardflowError, safe_message
from wardflow.core.files import write_json
from wardflow.core.workspace import Workspace
from wardflow.operations.last_run import FlowDetails, FlowRecord
from wardflow.operations.notify import Event, announce


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


@dataclass
class FlowResult:
    flow: str
    started: str = field(default_factory=now)
    exit_code: int = 0
    events: list[Event] = field(default_factory=list)
    details: FlowDetails = field(default_factory=lambda: FlowDetails())
    """For the console and `status`."""
    figures: dict[str, float | None] = field(default_factory=dict)
    """Counts and metrics only: all that Prefect's summary of the run shows."""

    def fail(self, code: int, event: Event) -> None:
        """Record a failure. The gravest code wins: a crash, then bad configuration, bad data, a failed gate."""
        self.exit_code = min(self.exit_code or code, code)
        self.events.append(event)

    def fail_with(self, where: str, code: int, message: str) -> None:
        self.fail(
            code, Event("data refused" if code == DataRefused.exit_code else "failure", f"{where}: {message}")
        )

    def attempt(self, workspace: Workspace, where: str, work: Callable[[], object]) -> None:
        """Do work whose failure should be told, and should not stop other work."""
        try:
            work()
        except Busy:
            raise
        except Exception as error:
            log = workspace.log(self.flow)
            with suppress(OSError), log.open("a") as file:
                traceback.print_exc(file=file)
            code = error.exit_code if isinstance(error, WardflowError) else 1
            self.fail_with(where, code, safe_message(error, log.relative_to(workspace.root)))

    def plain(self) -> FlowRecord:
        """As it is stored, and printed for programs."""
        return {
            **self.details,
            "flow": self.flow,
            "started": self.started,
            "exit_code": self.exit_code,
            "events": [{"event": event.event, "text": event.text} for event in self.events],
            "figures": self.figures,
        }


def conclude(workspace: Workspace, result: FlowResult) -> FlowResult:
    """Send a flow's notifications, and store its record for `status`."""
    try:
        config = workspace.params().notify
    except WardflowError:
        config = Notify()  # The addresses in the environment can still be told that params.yaml is broken.
    result.details["undelivered"] = announce(workspace, config, result.flow, result.exit_code, result.events)
    result.details["finished"] = now()
    with suppress(OSError):  # A full disk has been reported above.
        write_json(workspace.last_run(result.flow), result.plain())
    return result
