"""The types of the rhythm stages' summary.json."""

from collections.abc import Mapping, Sequence
from typing import Literal, NotRequired

from typing_extensions import TypedDict

from wardflow.core.summary import CheckSummary, Count, ManifestSummary, ValidationSummary
from wardflow.evaluation.results import Estimate

FIGURES: tuple[Literal["sensitivity", "specificity"], ...] = ("sensitivity", "specificity")

Surface = list[list[float]]
"""On a square grid, how far under its own peak a log density lies."""


class RhythmIngest(TypedDict):
    format: str
    found: Count


class RhythmSize(TypedDict):
    rhythm: str
    patients: Count
    windows: Count


class RhythmValidation(ValidationSummary):
    windows: Count


class SettledValidation(RhythmValidation):
    """That of 0.1.0, whose results have no step `labels`."""

    rhythms: list[RhythmSize]


class RhythmCohort(TypedDict):
    left_out: NotRequired[Mapping[str, Count]]
    """The records that a split by site leaves out, by reason."""
    rhythms: list[RhythmSize]
    checks: list[CheckSummary]


class DecisionSettings(TypedDict):
    measures: Sequence[str]
    density: str
    prior: float
    miss_cost: float
    abstain_cost: float | None


class MeasureCurves(TypedDict):
    """One measure over `range`. The non-shockable class comes first."""

    range: tuple[float, float]
    histograms: list[list[float]]
    densities: list[list[float]]
    alerts: list[bool]
    auroc: float


class UnlabelledFit(TypedDict):
    """What EM and mean shift find in two measures. A component of too few patients hides both."""

    axes: Mapping[str, tuple[float, float]]
    paths: list[list[float]]
    """The log-likelihood at each step, for each start."""
    agreement: float
    classes: list[Surface]
    components: list[Surface] | None
    shares: list[list[float]] | None
    modes: list[list[float]]


class DensitiesSummary(TypedDict):
    """With too few training patients in a class, the optional keys are left out."""

    decision: DecisionSettings
    density: str
    threshold: float
    weights: Mapping[str, float]
    held_out: Mapping[str, float]
    """By family of density, the mean log-likelihood of held-out patients."""
    measures: NotRequired[Mapping[str, MeasureCurves]]
    unlabelled: NotRequired[UnlabelledFit]


class PatientsByFigure(TypedDict):
    sensitivity: Count
    specificity: Count


class AlarmFigures(TypedDict):
    """An episode is a run of shockable windows, and a false alarm a run of non-shockable ones that alert."""

    episodes: Count
    episodes_found: Estimate | None
    seconds_to_alert: float | None
    """The median over the episodes that were found, from the annotated onset."""
    seconds_to_alert_90: float | None
    """Their 90th percentile."""
    false_alarms_per_hour: Estimate | None
    """Of non-shockable time."""


class GroupFigures(TypedDict):
    """A figure of too few patients is None."""

    group: str
    patients: PatientsByFigure
    sensitivity: Estimate | None
    specificity: Estimate | None
    goal: NotRequired[float | None]
    """For a rhythm: the American Heart Association's."""
    alarms: NotRequired[AlarmFigures]
    """For a group of whole records. Versions of release 0.1.0 have none."""


class GroupedFigures(TypedDict):
    headline: Mapping[str, float]
    threshold: float
    protocols: list[GroupFigures]
    rhythms: list[GroupFigures]
    databases: list[GroupFigures]


class RhythmEvaluation(GroupedFigures):
    """`test` is of test patients, and the lists are of cross-validation over all patients."""

    test: GroupFigures
    folds: int
    not_scored: Mapping[str, float]
    """The share of windows, by reason."""
    repaired: NotRequired[float]
    """The share of windows that were scored after a repair."""


class RhythmResults(TypedDict):
    """A version's summaries, by step."""

    manifest: ManifestSummary
    ingest: RhythmIngest
    validate: RhythmValidation | SettledValidation
    labels: NotRequired[RhythmCohort]
    densities: DensitiesSummary
    evaluate: RhythmEvaluation
