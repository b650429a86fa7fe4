"""Whether a candidate meets the floors and ceilings that were fixed beforehand. These need no rival."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from wardflow.config.governance import GATE_FIGURES, Criteria
from wardflow.core.privacy import narrow_tolerance, share_tolerance
from wardflow.evaluation.binary import Ranking
from wardflow.evaluation.calibration import calibration_estimates
from wardflow.evaluation.findings import (
    TOO_FEW,
    Finding,
    bound,
    coarse,
    judgeable,
    of_label,
    patients_by_class,
    unless_few,
)
from wardflow.evaluation.patient_groups import age_bands
from wardflow.evaluation.results import Timing
from wardflow.evaluation.ward import Ward, flags

KEYS = ("stay_id", "hour", "record_id", "start_s")
_SLOPE, _LEAST_SLOPE = "calibration_slope", "least calibration_slope"


def judge_alone(
    rows: pd.DataFrame, criteria: Criteria, headline: Mapping[str, float | None], timing: Timing | None = None
) -> list[Finding]:
    """`timing` is None unless the rows are hourly."""
    labels = judgeable(rows, criteria.min_cases)
    enough = f"at least {criteria.min_cases} test patient{'s' * (criteria.min_cases != 1)} in each class"
    if not labels:
        return [Finding(enough, False, note=TOO_FEW)]
    figures = {**headline, **_mean_figures(rows, labels)}
    findings = [Finding(enough, True)]
    for limits, at_least in ((criteria.floors, True), (criteria.ceilings, False)):
        for name, limit in limits.items():
            if name == _SLOPE:
                finding = _slope(figures, limit, at_least)
            else:
                finding = bound(name, figures.get(name), limit, at_least, f"not among: {', '.join(figures)}")
            if len(labels) > 1 and name in GATE_FIGURES:
                finding = replace(
                    finding, criterion=f"{finding.criterion}, as the mean of {len(labels)} labels"
                )
            findings.append(finding)
    if "alert" in rows:
        findings += _alerts(of_label(rows, "label"), criteria, timing)
    findings = unless_few(findings, rows)
    for floor in criteria.subgroups:
        groups = age_bands(rows["age"]) if floor.by == "age" else rows[floor.by]
        members = rows[(groups.astype("str").str.casefold() == floor.group.casefold()).to_numpy()]
        judged = judgeable(members, criteria.min_cases)
        name = f"auroc for {floor.by} {floor.group}"
        finding = bound(name, _mean_figures(members, judged).get("auroc"), floor.min_auroc, True)
        cases = min((min(patients_by_class(members, label)) for label in judged), default=0)
        findings += unless_few([coarse(finding, narrow_tolerance(cases))], members)
    return findings


def gate_figures(rows: pd.DataFrame) -> dict[str, float]:
    """`GATE_FIGURES` for the `label` and `risk` of the rows, as the report defines them. NaN where undefined."""
    # A row that the model declined to score raises no alert, so it counts as no risk.
    truth, risk = rows["label"].to_numpy(dtype=float), rows["risk"].fillna(0).to_numpy(dtype=float)
    slope = calibration_estimates(truth, risk, rows["patient_id"])[0]
    return {
        **Ranking(truth, risk).metrics(),
        _SLOPE: np.nan if slope["value"] is None else slope["value"],
        _LEAST_SLOPE: np.nan if slope["low"] is None else slope["low"],
        "observed_over_expected": truth.sum() / max(risk.sum(), 1e-9),
    }


def _mean_figures(rows: pd.DataFrame, labels: list[str]) -> dict[str, float]:
    each = pd.DataFrame([gate_figures(of_label(rows, label)) for label in labels])
    return {str(name): mean for name, mean in each.mean().items()}


def _slope(figures: Mapping[str, float | None], limit: float, at_least: bool) -> Finding:
    """As the classes come to part, the slope grows without bound and says ever less, which is no fault."""
    finding = bound(_SLOPE, figures[_SLOPE], limit, at_least, "the risks do not vary, or run the wrong way")
    if not at_least:
        is_unclear = bound(_SLOPE, figures[_LEAST_SLOPE], limit, at_least).passed
        finding = replace(
            finding, criterion=f"{_SLOPE} not clearly over {limit:g}", passed=finding.passed or is_unclear
        )
    if finding.value is None and (figures["auroc"] or 0) > 0.5:
        return replace(finding, passed=True, note="the risks part the classes, so there is no slope")
    return finding


def _alerts(rows: pd.DataFrame, criteria: Criteria, timing: Timing | None) -> list[Finding]:
    ward, alert = Ward(rows, timing), flags(rows["alert"])
    in_vain = f"share of {'hours' if timing else 'predictions'} without the outcome that alert"
    false_alerts = bound(in_vain, alert[~ward.label].mean(), criteria.max_false_alert_share, False)
    found = bound(
        "share of cases found in time", ward.found(alert)[ward.case].mean(), criteria.min_found_share, True
    )
    return [
        coarse(false_alerts, share_tolerance(patients_by_class(rows, "label")[0])),
        coarse(found, share_tolerance(ward.patients_among(ward.case))),
    ]
