"""Whether a candidate meets criteria that were fixed beforehand.

Rows are test predictions: `patient_id`, `label` and `risk` (or `label_<X>` and `risk_<X>` for each of several
labels), and where they apply `alert`, `age`, `sex`, `site` and `time`. With several labels, a figure is the
mean over those that have enough cases.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import logit

from wardflow.config.governance import Criteria
from wardflow.core.privacy import MIN_PATIENTS, narrow_tolerance, near, rounded_figure, share_tolerance
from wardflow.evaluation.binary import Ranking, count_patients
from wardflow.evaluation.bootstrap import patient_weights
from wardflow.evaluation.calibration import Calibrator
from wardflow.evaluation.patient_groups import age_bands

KEYS = ("stay_id", "hour", "record_id", "start_s")
RESAMPLES = 500
TOO_FEW = "too few cases to judge"


@dataclass(frozen=True)
class Finding:
    criterion: str
    passed: bool
    value: float | None = None
    """Rounded, since the history is public. The verdict is on the exact one."""
    note: str = ""


def judge_alone(
    rows: pd.DataFrame, criteria: Criteria, headline: Mapping[str, float | None]
) -> list[Finding]:
    """Floors and ceilings, which need no champion."""
    labels = _judgeable(rows, criteria.min_cases)
    enough = f"at least {criteria.min_cases} test patient{'s' * (criteria.min_cases != 1)} in each class"
    if not labels:
        return [Finding(enough, False, note=TOO_FEW)]
    figures = {**headline, **pd.DataFrame([_figures(rows, label) for label in labels]).mean().to_dict()}
    findings = [Finding(enough, True)]
    for limits, at_least in ((criteria.floors, True), (criteria.ceilings, False)):
        for name, limit in limits.items():
            findings.append(
                _bound(name, figures.get(name), limit, at_least, f"not among: {', '.join(figures)}")
            )
    if "alert" in rows:
        share = rows.loc[rows["label"] == 0, "alert"].fillna(False).mean()
        finding = _bound("share of false alerts", share, criteria.max_false_alert_share, False)
        findings.append(_coarse(finding, share_tolerance(_class_sizes(rows, "label")[0])))
    findings = _unless_few(findings, rows)
    for floor in criteria.subgroups:
        groups = age_bands(rows["age"]) if floor.by == "age" else rows[floor.by]
        members = rows[(groups.astype("str").str.casefold() == floor.group.casefold()).to_numpy()]
        judged = _judgeable(members, criteria.min_cases)
        aurocs = [_figures(members, label)["auroc"] for label in judged]
        name = f"auroc for {floor.by} {floor.group}"
        finding = _bound(name, float(np.mean(aurocs)) if aurocs else None, floor.min_auroc, True)
        cases = min((min(_class_sizes(members, label)) for label in judged), default=0)
        findings += _unless_few([_coarse(finding, narrow_tolerance(cases))], members)
    return findings


def judge_against(
    rows: pd.DataFrame, rival: pd.DataFrame, name: str, criteria: Criteria, *, latest_too: bool, seed: int = 0
) -> list[Finding]:
    """Non-inferiority to `rival`, another model's scores for rows of patients that it did not learn from."""
    risks = [column for column in rival if column == "risk" or column.startswith("risk_")]
    lost = [risk for risk in risks if _label_of(risk) not in rows]
    findings = [Finding(f"predicts all that {name} does", not lost, note=", ".join(lost))]
    shared = [risk for risk in risks if risk not in lost]
    keys = [key for key in KEYS if key in rival]
    theirs = rival.dropna(subset=shared)[[*keys, *shared]].rename(columns={r: f"rival_{r}" for r in shared})
    paired = rows.merge(theirs, on=keys)
    findings += _unless_few(_non_inferior(paired, f"against {name}", criteria, seed), paired)
    if latest_too and "time" in paired and paired["time"].notna().any():
        latest = _latest_period(paired, criteria)
        # On a fraction of the patients, the same evidence has a wider bound.
        widening = (paired["patient_id"].nunique() / latest["patient_id"].nunique()) ** 0.5
        wider = {key: round(getattr(criteria, key) * widening, 3) for key in ("margin", "max_auroc_drop")}
        title = f"against {name} in the latest period"
        findings += _unless_few(_non_inferior(latest, title, criteria.model_copy(update=wider), seed), latest)
    return findings


def _non_inferior(paired: pd.DataFrame, title: str, criteria: Criteria, seed: int) -> Iterator[Finding]:
    labels = [
        label for label in _judgeable(paired, criteria.min_cases) if f"rival_{_risk_of(label)}" in paired
    ]
    pairs = [
        [
            Ranking(_known(paired, label), paired[whose + _risk_of(label)].fillna(0))
            for whose in ("", "rival_")
        ]
        for label in labels
    ]
    known = [paired[label].isin((0, 1)).to_numpy() for label in labels]

    def gain(weights: np.ndarray) -> float:
        gains = [
            ours.metrics(weights * use)["auroc"] - theirs.metrics(weights * use)["auroc"]
            for (ours, theirs), use in zip(pairs, known, strict=True)
        ]
        return float(np.mean(gains))

    value = bound = None
    if labels:
        value = gain(np.ones(len(paired)))
        draws = [gain(weights) for weights in patient_weights(paired["patient_id"], RESAMPLES, seed)]
        bound = float(np.nanquantile(draws, 0.05))
    yield _bound(f"auroc gain {title}", value, -criteria.max_auroc_drop, True)
    yield _bound(f"lower 95% bound of the gain {title}", bound, -criteria.margin, True)


def _latest_period(paired: pd.DataFrame, criteria: Criteria) -> pd.DataFrame:
    """The newest share of the patients, reaching further back until it has cases to judge."""
    newest = paired.groupby("patient_id")["time"].max().dropna()
    for share in np.linspace(criteria.latest_share, 1, 8):
        latest = paired[paired["time"] >= newest.quantile(1 - share, interpolation="lower")]
        if _judgeable(latest, criteria.min_cases):
            break
    return latest


def _judgeable(rows: pd.DataFrame, min_cases: int) -> list[str]:
    labels = [
        name for name in rows if (name == "label" or name.startswith("label_")) and _risk_of(name) in rows
    ]
    return [label for label in labels if min(_class_sizes(rows, label)) >= min_cases]


def _class_sizes(rows: pd.DataFrame, label: str) -> list[int]:
    return [count_patients(rows[label].isin([k]), rows["patient_id"])[1] for k in (0, 1)]


def _coarse(finding: Finding, tolerance: float) -> Finding:
    """For a figure of one class or group, whose third decimal would count its patients."""
    return replace(finding, value=finding.value and near(finding.value, tolerance))


def _unless_few(findings: Iterable[Finding], rows: pd.DataFrame) -> list[Finding]:
    """A gate may be set to judge on fewer patients than may be described. Then only its verdicts are told."""
    if _judgeable(rows, MIN_PATIENTS):
        return list(findings)
    return [f if f.value is None else replace(f, value=None, note="too few to show") for f in findings]


def _figures(rows: pd.DataFrame, label: str) -> dict[str, float]:
    known = rows[rows[label].isin((0, 1))]
    # A row that the model declined to score raises no alert, so it counts as no risk.
    truth, risk = _known(known, label), known[_risk_of(label)].fillna(0).to_numpy(dtype=float)
    ranking = Ranking(truth, risk).metrics()
    slope = (
        Calibrator.fit(truth, logit(np.clip(risk, 1e-6, 1 - 1e-6))).slope if ranking["auroc"] > 0.5 else 0.0
    )
    return {
        **ranking,
        "calibration_slope": slope,
        "observed_over_expected": truth.sum() / max(risk.sum(), 1e-9),
    }


def _known(rows: pd.DataFrame, label: str) -> np.ndarray:
    return rows[label].isin([1]).to_numpy(dtype=float)


def _bound(name: str, value: float | None, limit: float, at_least: bool, why_not: str = TOO_FEW) -> Finding:
    criterion = f"{name} at {'least' if at_least else 'most'} {limit:g}"
    if value is None or not np.isfinite(value):
        return Finding(criterion, False, note=why_not)
    return Finding(
        criterion, bool(value >= limit if at_least else value <= limit), rounded_figure(name, float(value))
    )


def _risk_of(label: str) -> str:
    return "risk" + label.removeprefix("label")


def _label_of(risk: str) -> str:
    return "label" + risk.removeprefix("risk")
