"""The aggregates that leave the monitor. None describes fewer than 11 patients."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from wardflow.evaluation.drift import Mean
from wardflow.evaluation.drift_checks import MIN_JUDGED_PATIENTS, Aspect, Baseline, Check, sites_to_judge
from wardflow.evaluation.drift_observations import Kind, Observations, Signal
from wardflow.operations.monitor.causes import name_causes
from wardflow.privacy import MIN_PATIENTS, shown

_NORMAL_95 = 1.96


def summarise(new: Observations, patients: int, baseline: Baseline, noun: str) -> dict[str, Any]:
    """`patients` is how many the export had, of whom `new` may be a sample."""
    checks = baseline.check(new)
    causes = name_causes(checks, new, baseline, noun)
    sites = new.members.groupby("site")["patient"].nunique()
    return {
        "status": "drift" if causes else "no drift" if checks else "too small to judge",
        "causes": causes,
        "notes": list(_notes(new, patients, baseline, checks, noun)),
        "patients": shown(patients),
        "reference_patients": shown(baseline.seen.patients),
        "sites": sites[sites >= MIN_PATIENTS].to_dict(),
        "performance": [_performance(check, new) for check in checks if check.aspect == Aspect.AUROC],
        "checks": [_row(check) for check in checks],
    }


def _row(check: Check) -> dict[str, Any]:
    hidden = any(mean.private for mean in check.shift)
    return {
        "kind": check.signal.kind.value,
        "name": check.signal.name,
        "aspect": check.aspect.value,
        "site": check.site,
        "new": _value(check.shift.new),
        "reference": _value(check.shift.reference),
        # The hidden share could be worked out from it.
        "p_value": None if hidden else float(f"{check.p_value:.2g}"),
        "drifted": check.drifted,
    }


def _value(mean: Mean) -> float | None:
    return None if mean.private else float(f"{mean.value:.4g}")


def _performance(check: Check, new: Observations) -> dict[str, Any]:
    cases, controls = (
        new.entries(Signal(k, check.signal.name), check.site) for k in (Kind.CASES, Kind.CONTROLS)
    )
    risks = np.concatenate([cases.value, controls.value], dtype=np.float64)
    return {
        "outcome": check.signal.name,
        "site": check.site,
        "cases": len(np.unique(new.patient_of(cases))),
        "auroc": _estimate(check.shift.new),
        "reference_auroc": _estimate(check.shift.reference),
        "observed_rate": round(len(cases.value) / len(risks), 4),
        "mean_risk": round(float(risks.mean()), 4),
    }


def _estimate(mean: Mean) -> dict[str, float]:
    bounds = mean.value + _NORMAL_95 * np.sqrt(mean.variance) * np.array([0, -1, 1])
    return dict(zip(("value", "low", "high"), bounds.clip(0, 1).round(4).tolist(), strict=True))


def _notes(
    new: Observations, patients: int, baseline: Baseline, checks: Sequence[Check], noun: str
) -> Iterator[str]:
    """What was not judged, so that silence is not taken for health."""
    if not checks:
        whose = "new" if new.patients < MIN_JUDGED_PATIENTS else "training"
        yield f"The {whose} data are too small to judge: that takes {MIN_JUDGED_PATIENTS} patients or more."
        return
    if patients > new.patients:
        yield f"A sample of {new.patients:,} of the {patients:,} patients was checked."
    judged = sites_to_judge(new)
    if baseline.sites and not new.members["site"].notna().any():
        yield f"The new {noun} name no site, so they are compared with all training sites together."
    elif baseline.sites and (small := new.members["site"].nunique() - len(judged)):
        yield f"Sites too small to judge by themselves, with under {MIN_JUDGED_PATIENTS} patients: {small}."
    if (trained := new.members.loc[new.members["trained_on"], "patient"].nunique()) >= MIN_PATIENTS:
        yield f"The model was trained on {trained:,} of these patients. Their inputs count, and their scores do not."
    if baseline.looks_cut_off(new):
        yield "The stays may be unfinished, so a change must also hold against training stays caught mid-way."
    if not any(check.signal.kind == Kind.SCORE for check in checks):
        yield "Scores are not judged: too few patients that the model was not trained on have any."
    if not any(check.aspect == Aspect.AUROC for check in checks):
        if any(signal.kind in (Kind.CASES, Kind.CONTROLS) for signal in new.signals):
            yield (
                f"Performance is not judged: that takes {MIN_PATIENTS} patients with the outcome and as many "
                "without it, both here and among the held-out patients."
            )
        else:
            yield "Performance is not judged: no labels were read."
