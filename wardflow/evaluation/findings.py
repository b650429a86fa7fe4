"""What a gate finds, and how it reads test predictions.

Those have `patient_id`, `label` and `risk` (or `label_<X>` and `risk_<X>` for each of several labels), and where
they apply `alert`, `age`, `sex`, `site` and `time`. With several labels, a figure is the mean over those that have
enough cases.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from wardflow.core.privacy import MIN_PATIENTS, near, rounded_figure
from wardflow.evaluation.binary import count_patients

TOO_FEW = "too few cases to judge"


@dataclass(frozen=True)
class Finding:
    criterion: str
    passed: bool
    value: float | None = None
    """Rounded, since the history is public. The verdict is on the exact one."""
    note: str = ""


def bound(name: str, value: float | None, limit: float, at_least: bool, why_not: str = TOO_FEW) -> Finding:
    criterion = f"{name} at {'least' if at_least else 'most'} {limit:g}"
    if value is None or not np.isfinite(value):
        return Finding(criterion, False, note=why_not)
    return Finding(
        criterion, bool(value >= limit if at_least else value <= limit), rounded_figure(name, float(value))
    )


def coarse(finding: Finding, tolerance: float) -> Finding:
    """For a figure of one class or group, whose third decimal would count its patients."""
    return replace(finding, value=finding.value and near(finding.value, tolerance))


def unless_few(findings: Iterable[Finding], rows: pd.DataFrame) -> list[Finding]:
    """A gate may be set to judge on fewer patients than may be described. Then only its verdicts are told."""
    if judgeable(rows, MIN_PATIENTS):
        return list(findings)
    return [f if f.value is None else replace(f, value=None, note="too few to show") for f in findings]


def judgeable(rows: pd.DataFrame, min_cases: int) -> list[str]:
    """The columns of the labels that have so many patients in each class."""
    labels = [
        name for name in rows if (name == "label" or name.startswith("label_")) and risk_of(name) in rows
    ]
    return [label for label in labels if min(patients_by_class(rows, label)) >= min_cases]


def patients_by_class(rows: pd.DataFrame, label: str) -> list[int]:
    """Those without the label, and those with it."""
    return [count_patients(rows[label].isin([k]), rows["patient_id"])[1] for k in (0, 1)]


def of_label(rows: pd.DataFrame, label: str) -> pd.DataFrame:
    """The rows in which one label is known, with that as `label`, and its risk as `risk`."""
    known = rows[rows[label].isin((0, 1))]
    return known.assign(label=known[label].astype("int8"), risk=known[risk_of(label)].astype(float))


def risk_of(label: str) -> str:
    return "risk" + label.removeprefix("label")
