"""The shape of a comparison between a model and another score, as stages store it and reports read it."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from wardflow.core.summary import Count
from wardflow.evaluation.results import Estimate

ComparatorKind = Literal["baseline", "recorded", "version"]


class Paired(TypedDict):
    """One figure of both. `difference` is the model's less the other's, from the same resamples."""

    model: Estimate
    other: Estimate
    difference: Estimate


class PairedFigures(TypedDict):
    auroc: Paired
    auprc: Paired
    burden: float
    """Of each: alerts per 100 patient-days after silencing or, unless hourly, per 100 predictions."""
    found: Paired
    """The share of cases with an alert, which for an hourly task must be `in_time`."""
    others_alerted: Paired
    """The share of the other stays, or predictions, with an alert."""


class Comparison(TypedDict):
    """On the stays or records for which the other has a score."""

    name: str
    kind: ComparatorKind
    outcome: NotRequired[str]
    """Which of several labels."""
    patients: Count
    cases: Count
    patients_without: Count
    """Those left out, since the other has no score for them at any prediction time."""
    unscored_share: float
    """Of the predictions compared, those at which the other has no score, and so no alert."""
    lower_is_worse: bool
    notes: list[str]
    figures: PairedFigures | None
    """None with under 11 patients in a class."""
