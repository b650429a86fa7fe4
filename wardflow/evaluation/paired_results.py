"""The shape of a comparison between a model and another score, as stages store it and reports read it."""

from collections.abc import Iterable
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
    """The share of cases with an alert in time."""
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
    stays: Count
    case_stays: Count
    """Both count predictions, unless those are hourly."""
    patients_without: Count
    """Those left out, since the other has no score for them at any prediction time."""
    unscored_share: float
    """Of the predictions compared, those at which the other has no score, and so no alert."""
    lower_is_worse: bool
    is_reread: NotRequired[bool]
    """Whether the other comes from the export as it is today, while the model's scores are as they were logged."""
    notes: list[str]
    figures: PairedFigures | None
    """None with under 11 patients in a class."""


def best_comparison(comparisons: Iterable[Comparison]) -> Comparison | None:
    """That with the score over which the model gains the fewest cases, or else the least AUROC."""

    def gains(comparison: Comparison) -> list[float]:
        figures = comparison["figures"]
        return (
            [pair["difference"]["value"] or 0 for pair in (figures["found"], figures["auroc"])]
            if figures
            else []
        )

    return min((comparison for comparison in comparisons if comparison["figures"]), key=gains, default=None)
