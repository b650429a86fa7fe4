"""Whether a candidate beats the simple baselines, and is no worse than a champion, on the same patients."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from wardflow.config.governance import Criteria
from wardflow.core.privacy import rounded_figure, share_tolerance
from wardflow.evaluation.binary import Ranking
from wardflow.evaluation.bootstrap import Weights, bootstrap
from wardflow.evaluation.findings import (
    TOO_FEW,
    Finding,
    bound,
    coarse,
    judgeable,
    of_label,
    patients_by_class,
    risk_of,
    unless_few,
)
from wardflow.evaluation.gate import KEYS
from wardflow.evaluation.paired import Contest, difference_estimate
from wardflow.evaluation.paired_results import Comparison
from wardflow.evaluation.results import Timing

# Interpolated shares carry the noise of floating point.
_TIE = 1e-9


def judge_beside(
    rows: pd.DataFrame, beside: Sequence[Comparison], criteria: Criteria, timing: Timing | None = None
) -> list[Finding]:
    """The candidate against each of the report's comparators or, if that has none, against age alone."""
    labels = judgeable(rows, criteria.min_cases)
    if not (criteria.beat_baselines and labels):
        return []
    findings = [] if beside else _beats_age(rows, labels)
    for comparison in beside:
        auroc, found = _gains(rows, comparison, timing)
        title = _title(comparison, timing)
        as_many = _gain(f"finds no fewer cases than {title} with as many alerts", found, least=-_TIE)
        findings.append(_gain(f"a higher auroc than {title}", auroc, least=_TIE))
        findings.append(coarse(as_many, share_tolerance(comparison["cases"] or 1)))
    return unless_few(findings, rows)


def judge_against(
    rows: pd.DataFrame,
    rival: pd.DataFrame,
    name: str,
    criteria: Criteria,
    timing: Timing | None = None,
    *,
    latest_too: bool,
) -> list[Finding]:
    """Non-inferiority to `rival`, another model's scores for rows of patients that it did not learn from."""
    risks = [column for column in rival if column == "risk" or column.startswith("risk_")]
    lost = [risk for risk in risks if "label" + risk.removeprefix("risk") not in rows]
    findings = [Finding(f"predicts all that {name} does", not lost, note=", ".join(lost))]
    shared = [risk for risk in risks if risk not in lost]
    keys = [key for key in KEYS if key in rival]
    theirs = rival.dropna(subset=shared)[[*keys, *shared]].rename(columns={r: f"rival_{r}" for r in shared})
    paired = rows.merge(theirs, on=keys)
    findings += _non_inferior(paired, name, "", criteria, timing)
    if latest_too and "time" in paired and paired["time"].notna().any():
        latest = _latest_period(paired, criteria)
        # On a fraction of the patients, the same evidence has a wider bound.
        widening = (paired["patient_id"].nunique() / latest["patient_id"].nunique()) ** 0.5
        wider = {key: round(getattr(criteria, key) * widening, 3) for key in ("margin", "max_auroc_drop")}
        findings += _non_inferior(
            latest, name, " in the latest period", criteria.model_copy(update=wider), timing
        )
    return findings


def _title(comparison: Comparison, timing: Timing | None) -> str:
    if comparison["kind"] != "baseline":
        return comparison["name"]
    if comparison["name"] == "bedside":
        return "NEWS2" if timing else "SAPS II"
    return "hours in the ICU alone" if timing else "age alone"


def _gains(rows: pd.DataFrame, comparison: Comparison, timing: Timing | None) -> list[float | None]:
    """In AUROC, and in the share of cases found."""
    if figures := comparison["figures"]:
        return [pair["difference"]["value"] for pair in (figures["auroc"], figures["found"])]
    if comparison["kind"] != "baseline":
        return [None, None]
    # The report hides what a gate with a lower `min_cases` may still judge.
    contest = Contest(rows, rows[f"risk_{comparison['name']}"].to_numpy(dtype=float), timing)
    found = contest.statistics(np.ones(len(rows)))
    return [found["difference auroc"], found["difference found"]]


def _beats_age(rows: pd.DataFrame, labels: list[str]) -> list[Finding]:
    if "age" not in rows or rows["age"].isna().all():
        return []

    def gain(known: pd.DataFrame) -> float:
        ours, ages = (
            Ranking(known["label"], scores).metrics()["auroc"]
            for scores in (known["risk"].fillna(0), known["age"].fillna(rows["age"].median()))
        )
        return ours - max(ages, 1 - ages)

    mean = float(np.mean([gain(of_label(rows, label)) for label in labels]))
    return [_gain("a higher auroc than age alone", mean, least=_TIE)]


def _gain(criterion: str, gain: float | None, least: float) -> Finding:
    if gain is None:
        return Finding(criterion, False, note="too few cases have that score")
    return Finding(criterion, bool(gain >= least), rounded_figure(criterion, float(gain)))


def _non_inferior(
    paired: pd.DataFrame, name: str, period: str, criteria: Criteria, timing: Timing | None
) -> list[Finding]:
    labels = [label for label in judgeable(paired, criteria.min_cases) if f"rival_{risk_of(label)}" in paired]
    patients = min((min(patients_by_class(paired, label)) for label in labels), default=0) * len(labels)
    as_many = Finding(
        f"finds not clearly fewer cases than {name} with as many alerts{period}", False, note=TOO_FEW
    )
    gain = least = None
    if labels:
        contests = [_contest(paired, label, timing) for label in labels]

        def gains(weights: Weights) -> dict[str, float]:
            each = [contest.statistics(weights[known]) for contest, known in contests]
            return {
                key: float(np.mean([one[f"difference {key}"] for one in each])) for key in ("auroc", "found")
            }

        auroc, found = bootstrap(gains, paired["patient_id"]).values()
        # No allowance for one more patient here: a model must pass against itself.
        gain, least = (
            auroc.value,
            max(auroc.value - stdtrit(max(patients - 1, 1), 0.95) * auroc.variance**0.5, -1),
        )
        most = difference_estimate("found", found, patients)["high"]
        is_fewer = found.value < -criteria.margin and most is not None and most < 0
        as_many = replace(as_many, passed=not is_fewer, value=found.value, note="")
    title = f"against {name}{period}"
    findings = [
        bound(f"auroc gain {title}", gain, -criteria.max_auroc_drop, True),
        bound(f"lower 95% bound of the gain {title}", least, -criteria.margin, True),
        coarse(as_many, share_tolerance(patients)),
    ]
    return unless_few(findings, paired)


def _contest(paired: pd.DataFrame, label: str, timing: Timing | None) -> tuple[Contest, np.ndarray]:
    """That of one label, and the rows that it has."""
    known = of_label(paired, label)
    contest = Contest(known, known[f"rival_{risk_of(label)}"].to_numpy(dtype=float), timing)
    return contest, paired[label].isin((0, 1)).to_numpy()


def _latest_period(paired: pd.DataFrame, criteria: Criteria) -> pd.DataFrame:
    """The newest share of the patients, reaching further back until it has cases to judge."""
    newest = paired.groupby("patient_id")["time"].max().dropna()
    for share in np.linspace(criteria.latest_share, 1, 8):
        latest = paired[paired["time"] >= newest.quantile(1 - share, interpolation="lower")]
        if judgeable(latest, criteria.min_cases):
            break
    return latest
