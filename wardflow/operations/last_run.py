"""The record that each flow leaves of its last run, which `status` reads."""

from typing import TypedDict

from wardflow.operations.notify import Kind


class FlowDetails(TypedDict, total=False):
    stages: dict[str, dict[str, object]]
    """From retrain: how each stage ended."""
    registered: list[str]
    """From retrain: the new versions."""
    retrain: bool
    """From monitor: drift calls for a retrain."""
    undelivered: list[str]
    """Why notifications failed."""
    finished: str


class RecordedEvent(TypedDict):
    event: Kind
    text: str


class FlowRecord(FlowDetails):
    flow: str
    started: str
    exit_code: int
    events: list[RecordedEvent]
    figures: dict[str, float | None]
