"""The record that each flow leaves of its last run, which `status` reads."""

from typing import TypedDict

from wardflow.core.results import Headline
from wardflow.operations.notify import Kind


class Compared(TypedDict):
    """A run's chosen model and the champion, on the same rows."""

    champion: str
    patients: int | None
    cases: int | None
    this_run: Headline
    its_figures: Headline


class Validated(TypedDict):
    """A model's rounded figures on validation patients."""

    patients: int | None
    cases: int | None
    shipped: str
    candidates: dict[str, Headline]
    compared: Compared | None
    not_compared: str | None
    """Why not."""


class FlowDetails(TypedDict, total=False):
    stages: dict[str, dict[str, object]]
    """From retrain: how each stage ended."""
    registered: list[str]
    """From retrain: the new versions."""
    validation: dict[str, Validated]
    """From retrain: each model that it took as far as `select`, and not on to its test."""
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
