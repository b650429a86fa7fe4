"""What shared code reads of a version's results. Every branch's summaries have these keys, beside their own."""

from typing import Any, NotRequired

from typing_extensions import TypedDict

from wardflow.core.summary import Count, ManifestSummary

Headline = dict[str, float | None]
"""The leading figures on test patients, by name. None where there were too few cases."""


class ValidatedCounts(TypedDict):
    unit: str
    """What is counted, such as "stays"."""
    kept: Count
    coverage: NotRequired[dict[str, float | None]]
    """The share of those kept that have each variable."""


class EvaluatedFigures(TypedDict):
    headline: Headline
    threshold: NotRequired[float | None]
    """The risk from which the model alerts."""
    timing: NotRequired[Any]
    """The `Timing` of hourly alerts."""
    beside: NotRequired[list[Any]]
    """A `Comparison` with each score that the model must beat."""


class SharedResults(TypedDict):
    """The stages' summaries, by step."""

    manifest: ManifestSummary
    validate: ValidatedCounts
    evaluate: EvaluatedFigures
