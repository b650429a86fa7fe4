"""The summaries of the `select` and `evaluate` steps."""

from collections.abc import Mapping
from typing import NotRequired, final

from typing_extensions import TypedDict

from wardflow.core.summary import Count
from wardflow.evaluation.paired_results import Comparison
from wardflow.evaluation.results import (
    BinaryEvaluation,
    DayOfStay,
    Discrimination,
    Estimate,
    FoundByBurden,
    HourlyAlarm,
    NetBenefit,
    OperatingPoint,
    Subgroup,
    Timing,
)
from wardflow.icu.results.data import TaskSummary


class ValidatedCandidate(TypedDict):
    """A candidate on validation patients. With too few cases, its figures are published as None."""

    shares: Mapping[str, float]
    """By predictor."""
    threshold: float
    log_loss: float | None
    auroc: float | None
    auprc: float | None
    utility: float | None


class SelectionSummary(TypedDict):
    task: TaskSummary
    shipped: str
    patients: Count
    cases: Count
    candidates: Mapping[str, ValidatedCandidate]


class Utility(TypedDict):
    """Only an hourly task has one."""

    utility: NotRequired[Estimate]


class CandidateEvaluation(BinaryEvaluation, Utility):
    pass


class StayEvaluation(BinaryEvaluation):
    net_benefit: NetBenefit | None


class CutOff(TypedDict):
    """The shipped model when the hours from `cut` on do not count."""

    cut: str
    hourly: Discrimination
    per_stay: Discrimination
    alerts: OperatingPoint | None


class StressFigures(TypedDict):
    mean_risk_ratio: float
    flipped_share: float
    burden: float
    sensitivity: float
    auroc: float
    utility: NotRequired[float]


class StressScenario(StressFigures):
    tests: str
    change: str


class StressTest(TypedDict):
    patients: Count
    lost_share: float
    delay_h: int
    as_charted: StressFigures
    scenarios: list[StressScenario]


class Refit(Discrimination, Utility):
    """Small trees on test patients."""

    burden: float
    predicted_over_observed: float


@final
class Transfer(TypedDict):
    """Small trees on a site or a period, fitted without it and with it."""

    site: NotRequired[str]
    patients: Count
    left_out: Refit
    included: Refit


@final
class SkippedTransfer(TypedDict):
    site: NotRequired[str]
    patients: Count
    skipped: str
    """Why."""


class RefitStudies(TypedDict):
    inputs: Mapping[str, Refit]
    """By what the trees saw: everything, masks or values."""
    sites: list[Transfer | SkippedTransfer]
    later: Transfer | SkippedTransfer | None


class HeldOutFigures(TypedDict):
    """All that follows from the test patients' risks alone."""

    headline: Mapping[str, float]
    task: TaskSummary
    shipped: str
    threshold: float
    alert_budget: float | None
    candidates: Mapping[str, CandidateEvaluation]
    beside: NotRequired[list[Comparison]]
    """The shipped model beside the scores of icu.beside, and the baselines. Release 0.1.0 has none."""
    timing: NotRequired[Timing | None]
    found_by_burden: NotRequired[FoundByBurden | None]
    by_day: NotRequired[list[DayOfStay]]
    """These three are of an hourly task. Release 0.1.0 has none."""
    net_benefit: NetBenefit | None
    per_stay: StayEvaluation | None
    alarm: HourlyAlarm | OperatingPoint | None
    cut_off: list[CutOff]
    subgroups: list[Subgroup]


class IcuEvaluation(HeldOutFigures):
    stress: StressTest | None
    studies: RefitStudies | None
