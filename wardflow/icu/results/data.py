"""The summaries of the `ingest`, `validate`, `labels` and `grid` steps."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NotRequired

from typing_extensions import TypedDict

from wardflow.core.summary import CheckSummary, Count, PatientGroup, ValidationSummary

if TYPE_CHECKING:
    from wardflow.icu.grid import TaskSpec, Variable


class RowCounts(TypedDict, total=False):
    """What became of the rows of an export that is read by a mapping. Other formats have none of these keys."""

    rows: Count
    unmapped: Count
    dropped: Mapping[str, Count]
    values: Count
    unmatched_outcomes: Count
    with_available_time: list[str]


class IcuIngest(RowCounts):
    format: str
    files: Count
    copies: Count
    ignored: Count
    as_of: NotRequired[str | None]


class IcuValidation(ValidationSummary):
    coverage: Mapping[str, float | None]
    """By variable, the share of stays with a usable value; for orders, treatments and categories, with any row."""


class RecordedValidation(IcuValidation):
    """As a version holds it."""

    withheld: NotRequired[Mapping[str, str]]
    """Only in results of release 0.1.0, which have no `labels`."""


THE_LABEL = "the label"


class RulePart(TypedDict):
    part_of: list[str]
    """`THE_LABEL`, and derived variables."""
    never_measured: Count
    """The stays with no usable value between admission and discharge."""


class IcuLabels(TypedDict):
    parts: NotRequired[Mapping[str, RulePart]]
    """The variables of which the rule and the derived variables are made."""
    withheld: Mapping[str, str]
    """The variables that are read but are not features, and why."""
    checks: list[CheckSummary]
    """The rules that depend on the model."""


class TaskSummary(TypedDict):
    name: str
    hourly: bool
    lead_hours: int
    prediction_hour: int | None
    gap_hours: int
    horizon_hours: int | None


class VariableSummary(TypedDict):
    name: str
    group: str
    unit: str
    low: float
    high: float
    repeat: str
    delay_minutes: int
    kind: str
    spellings: str


class SplitSize(TypedDict):
    stays: Count
    patients: Count
    hours: Count
    cases: Count


class CohortFlow(TypedDict):
    """Counts of stays, from the export to the splits."""

    found: Count
    set_aside: Count
    left_out: Mapping[str, Count]
    included: Count
    splits: Mapping[str, SplitSize]
    patients_in_two_splits: Count


class GroupStays(TypedDict):
    by_site: Mapping[str, Count]
    by_hours: Mapping[str, Count]


class Missingness(TypedDict):
    """For each site and band of hours, the share of hours in which each of `variables` has a value."""

    variables: list[str]
    by_site: Mapping[str, list[float]]
    by_hours: Mapping[str, list[float]]
    stays: NotRequired[GroupStays]
    """Release 0.1.0 did not record it."""
    hidden: int
    """How many groups have too few patients to show."""


class GridSummary(TypedDict):
    variables: list[VariableSummary]
    statics: list[VariableSummary]
    task: TaskSummary
    flow: CohortFlow
    missingness: Missingness
    learnt_from: NotRequired[list[PatientGroup]]
    """The training patients. Release 0.1.0 did not record them."""


def task_summary(task: "TaskSpec") -> TaskSummary:
    return {
        "name": task.name,
        "hourly": task.hourly,
        "lead_hours": task.lead_hours,
        "prediction_hour": task.prediction_hour,
        "gap_hours": task.gap_hours,
        "horizon_hours": task.horizon_hours,
    }


def variable_summary(variable: "Variable") -> VariableSummary:
    return {
        "name": variable.name,
        "group": variable.group,
        "unit": variable.unit,
        "low": variable.low,
        "high": variable.high,
        "repeat": variable.repeat,
        "delay_minutes": variable.delay_minutes,
        "kind": variable.kind,
        "spellings": variable.spellings,
    }
