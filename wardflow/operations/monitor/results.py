"""What the monitor finds and keeps. Counts and shares are rounded, and None where they are too small to show."""

from typing import Literal, NotRequired, TypedDict

from wardflow.evaluation.results import Estimate

DriftStatus = Literal["drift", "no drift", "too small to judge"]


class CheckName(TypedDict):
    kind: str
    name: str
    aspect: str
    site: str | None
    """None for all sites together."""


class CheckRow(CheckName):
    new: float | None
    reference: float | None
    p_value: float | None
    drifted: bool


class PerformanceRow(TypedDict):
    outcome: str
    """Empty for a model with one outcome."""
    site: str | None
    cases: int | None
    auroc: Estimate
    reference_auroc: Estimate
    observed_rate: float
    mean_risk: float


class DriftSummary(TypedDict):
    status: DriftStatus
    causes: list[str]
    """What changed, the most telling first."""
    notes: list[str]
    """What was not judged."""
    patients: int | None
    reference_patients: int | None
    sites: dict[str, int | None]
    performance: list[PerformanceRow]
    checks: list[CheckRow]


class MonitorResult(DriftSummary):
    model: str
    synthetic: bool
    input_sha256: str
    rounded: NotRequired[bool]
    """Absent from the results of release 0.1.0, whose figures are exact."""


class ReportedResult(MonitorResult):
    report: str | None
    """The path of its page. A model from a file has none."""


class HistoryPoint(TypedDict):
    """What is kept of each export that the monitor saw. Checks go by their titles on the page."""

    time: str
    model: str
    input_sha256: str
    status: DriftStatus
    patients: int | None
    causes: list[str]
    figures: dict[str, list[float | None]]
    """[new, reference] of each check on all the data."""
    headline: list[str]
    drifted: list[str]
