"""The shapes of what this package measures, as stages store it and reports read it."""

from collections.abc import Mapping
from typing import NotRequired, final

from typing_extensions import TypedDict

from wardflow.core.summary import Count


class Estimate(TypedDict):
    """A value with its 95% interval. None where the data cannot say."""

    value: float | None
    low: float | None
    high: float | None


class Discrimination(TypedDict):
    """None with too few patients in a class."""

    auroc: Estimate | None
    auprc: Estimate | None


class Curves(TypedDict):
    """At each point of `grid`: the sensitivity at that false-positive rate, and the precision at that recall."""

    grid: list[float]
    sensitivity: list[float]
    precision: list[float]


class CalibrationBins(TypedDict):
    predicted: list[float]
    observed: list[float]


class BinaryEvaluation(TypedDict):
    """Risks of one outcome. With too few patients in a class, `cases`, `prevalence` and the plots are None."""

    rows: Count
    patients: Count
    cases: Count
    prevalence: float | None
    auroc: Estimate
    auprc: Estimate
    calibration_slope: Estimate
    calibration_intercept: Estimate
    brier: Estimate
    curves: Curves | None
    calibration: CalibrationBins | None


class Subgroup(TypedDict):
    grouping: str
    group: str
    patients: Count
    cases: Count
    auroc: Estimate | None


class NetBenefit(TypedDict):
    """At each threshold: the net benefit of acting on the model's alerts, and of acting on everyone."""

    thresholds: list[float]
    model: list[Estimate]
    everyone: list[float]


@final
class OperatingPoint(TypedDict):
    """Alerts judged by the stay."""

    sensitivity: Estimate
    specificity: Estimate
    precision: Estimate
    alerted_share: Estimate


class LeadTimeBin(TypedDict):
    above_h: int
    up_to_h: int | None
    cases: Count


@final
class HourlyAlarm(TypedDict):
    """An operating point, with the burden and the lead time of hourly alerts."""

    sensitivity: Estimate
    specificity: Estimate
    precision: Estimate
    alerted_share: Estimate
    alerts_per_100_patient_days: Estimate
    stays_to_review_per_case: Estimate | None
    silence_hours: int
    lead_hours_quartiles: list[float] | None
    lead_hours_bins: list[LeadTimeBin] | None
    window_hours: NotRequired[int]
    """Only alerts in so many hours before onset find a case, and give its lead time. In release 0.1.0 any did."""
    stale_share: NotRequired[Estimate]
    """Of the cases: those whose only alerts came before the window."""


class Timing(TypedDict):
    """How hourly alerts are counted."""

    silence_hours: int
    """For how long an alert silences its stay."""
    window_hours: int
    """An alert in so many hours before onset is in time."""


class FoundByBurden(TypedDict):
    """At each number of alerts per 100 patient-days, the share of the cases that is found in time."""

    burdens: list[float]
    model: list[float]
    comparators: Mapping[str, list[float]]


class DayOfStay(TypedDict):
    """The hours before onset that fall on some days of the stay. Day 1 ends with hour 24."""

    first_day: int
    last_day: int | None
    patients: Count
    case_stays: Count
    """Those whose last hour before onset falls on these days."""
    alerting_share: float
    """Of the hours."""
    alerts_per_100_patient_days: float
    found: Estimate | None
    auroc: Estimate | None


class Factor(TypedDict):
    name: str
    size: int
    variables: Mapping[str, float]
    """The leading ones, each with its correlation with the factor."""
    total_correlation: float
    stability: Estimate
    auroc: Mapping[str, Estimate]
    """By outcome."""


class CorrelationMap(TypedDict):
    variables: list[str]
    factors: list[int]
    percent: list[list[int]]


class BeatLayout(TypedDict):
    leads: list[str]
    times_ms: list[int]
    factors: list[list[int]]
    """By lead and time. Negative where the variable is left out."""


@final
class CorexFit(TypedDict):
    title: str
    patients: Count
    sample_patients: Count
    variables: int
    missing_share: float
    total_correlation: float
    validation_scores: list[tuple[int, float]]
    """Each number of factors that was tried, with its likelihood."""
    resamples: int
    factors: list[Factor]
    left_out: list[str]
    duplicates: Mapping[str, str]
    map: CorrelationMap
    hours_per_stay: NotRequired[int]
    layout: NotRequired[BeatLayout]


@final
class SkippedFit(TypedDict):
    title: str
    skipped: str
    """Why."""
    hours_per_stay: NotRequired[int]


class CorexSummary(TypedDict):
    fits: Mapping[str, CorexFit | SkippedFit]
    """By the table that was fitted."""


def factors_of(fit: CorexFit | SkippedFit) -> list[Factor]:
    return [] if "skipped" in fit else fit["factors"]
