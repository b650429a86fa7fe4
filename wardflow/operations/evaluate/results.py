"""The shape of an evaluation, and how each of its numbers is rounded."""

from collections.abc import Mapping
from typing import Any, NotRequired

from typing_extensions import TypedDict

from wardflow.core.privacy import mean_tolerance, near
from wardflow.core.results import Headline
from wardflow.core.summary import Count
from wardflow.evaluation.paired_results import Comparison
from wardflow.reports.rounding.data import COUNTS, patients_around
from wardflow.reports.rounding.paired import COMPARISON, cases_around, others_around
from wardflow.reports.rounding.rules import count, figure, rate, safe, share, within
from wardflow.reports.rounding.walk import Rules

BACKFILL_HOURS = 24


class Cohort(TypedDict):
    """`found` is `evaluated` plus those `left_out`, before rounding."""

    unit: str
    """What is counted, such as "stays"."""
    found: Count
    evaluated: Count
    left_out: Mapping[str, Count]
    """By reason."""
    patients: Count
    """Of those evaluated."""
    learnt_from: Count
    """The patients left out because a model was trained or tuned on them."""
    not_scored: Mapping[str, Count]
    """By reason, those evaluated that lack a score at some time."""
    unscored_share: float | None
    """Of the predictions, as is `caution_share`."""
    caution_share: float | None


class AtThreshold(TypedDict):
    reason: str
    threshold: float
    """On the scale of the risks that the version gives."""
    burden: float
    found: float
    """The share of cases with an alert in time."""
    others_alerted: float
    utility: NotRequired[float]


class SiteNeeds(TypedDict):
    """For one outcome. The risk that fits these patients is sigmoid(slope * logit(risk) + intercept)."""

    outcome: NotRequired[str]
    patients: Count
    cases: Count
    slope: float
    intercept: float
    observed_over_expected: float
    thresholds: list[AtThreshold]
    """The version's own comes first."""


class Trial(TypedDict):
    """What the prediction log held of the version."""

    calls: Count
    first_day: str
    last_day: str
    """Of the calls, in UTC."""
    revised_share: float | None
    """Of the scores evaluated, those that a later call gave differently."""
    backfilled_share: float | None
    """Those first given when the call's data had gone on for over `BACKFILL_HOURS`."""


class Evaluation(TypedDict):
    model: str
    branch: str
    outcome: str
    synthetic: bool
    metrics: Headline
    """By the names that `wardflow models` shows, as are `tested_metrics`."""
    tested_metrics: Headline
    """Those of the version's own test patients."""
    cohort: Cohort
    needs: list[SiteNeeds]
    beside: list[Comparison]
    logged: Trial | None
    notes: list[str]
    evaluate: Mapping[str, Any] | None
    """As in the version's report.json. None with under 11 patients."""


_OF_PREDICTIONS = within(lambda field: mean_tolerance(field.exact, field.around("cohort").exact["patients"]))

RULES: Mapping[str, Rules] = {
    **dict.fromkeys(("metrics", "tested_metrics"), safe),
    "cohort": {
        **dict.fromkeys(("found", "evaluated", "patients", "learnt_from"), count),
        **dict.fromkeys(("left_out", "not_scored"), COUNTS),
        **dict.fromkeys(("unscored_share", "caution_share"), _OF_PREDICTIONS),
    },
    "needs": {
        **dict.fromkeys(("patients", "cases"), count),
        **dict.fromkeys(("slope", "intercept"), lambda field: near(field.exact, 0.01)),
        "observed_over_expected": rate(cases_around),
        "thresholds": {
            "threshold": safe,  # It is rounded before it is tried.
            "burden": rate(patients_around),
            "found": share(cases_around),
            "others_alerted": share(others_around),
            "utility": figure,
        },
    },
    "beside": COMPARISON,
    "logged": {"calls": safe, **dict.fromkeys(("revised_share", "backfilled_share"), _OF_PREDICTIONS)},
}
