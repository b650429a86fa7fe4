"""The aggregates that leave the monitor. None describes fewer than 11 patients, and none is exact."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

import numpy as np

from wardflow.core.privacy import MIN_PATIENTS, narrow_tolerance, near, rounded_count, share_tolerance
from wardflow.evaluation.drift import Mean
from wardflow.evaluation.drift_checks import MIN_JUDGED_PATIENTS, Aspect, Baseline, Check, sites_to_judge
from wardflow.evaluation.drift_observations import Kind, Observations, Signal
from wardflow.evaluation.observer import Observer
from wardflow.evaluation.results import Estimate
from wardflow.operations.monitor.causes import name_causes
from wardflow.operations.monitor.results import CheckName, CheckRow, DriftSummary, PerformanceRow
from wardflow.reports.rounding.rules import estimate

_NORMAL_95 = 1.96


def summarise(
    new: Observations,
    patients: int,
    baseline: Baseline,
    observer: Observer[Any],
    earlier: DriftSummary | None = None,
) -> DriftSummary:
    """Check new data against the baseline, and round what is found.

    `patients` is how many the export had, of whom `new` may be a sample. Figures that are still near those of the
    `earlier` result repeat them.
    """
    rows = {_key(row): row for row in (earlier["checks"] if earlier else ())}
    outcomes = {(row["outcome"], row["site"]): row for row in (earlier["performance"] if earlier else ())}
    checks = baseline.check(new)
    causes = name_causes(checks, new, baseline, type(observer))
    sites = new.members.groupby("site")["patient"].nunique()
    return {
        "status": "drift" if causes else "no drift" if checks else "too small to judge",
        "causes": causes,
        "notes": list(_notes(new, patients, baseline, checks, observer.noun)),
        "patients": rounded_count(patients, earlier["patients"] if earlier else None),
        "reference_patients": rounded_count(
            baseline.seen.patients, earlier["reference_patients"] if earlier else None
        ),
        "sites": {
            site: rounded_count(n, earlier["sites"].get(site) if earlier else None)
            for site, n in sites[sites >= MIN_PATIENTS].items()
        },
        "performance": [
            _performance(check, new, outcomes.get((check.signal.name, check.site)))
            for check in checks
            if check.aspect == Aspect.AUROC
        ],
        "checks": [_row(check, rows) for check in checks],
    }


def _key(row: CheckName) -> tuple[str | None, ...]:
    return row["kind"], row["name"], row["aspect"], row["site"]


def _row(check: Check, earlier: Mapping[tuple[str | None, ...], CheckRow]) -> CheckRow:
    names: CheckName = {
        "kind": check.signal.kind.value,
        "name": check.signal.name,
        "aspect": check.aspect.value,
        "site": check.site,
    }
    before, hidden = earlier.get(_key(names)), any(mean.private for mean in check.shift)
    return {
        **names,
        "new": check.shown(check.shift.new, before["new"] if before else None),
        "reference": check.shown(check.shift.reference, before["reference"] if before else None),
        # The hidden share could be worked out from it.
        "p_value": None if hidden else _power_of_ten(check.p_value, before["p_value"] if before else None),
        "drifted": check.drifted,
    }


def _power_of_ten(p_value: float, earlier: float | None) -> float:
    return p_value and 10.0 ** round(near(np.log10(p_value), 1, np.log10(earlier) if earlier else None))


def _performance(check: Check, new: Observations, earlier: PerformanceRow | None) -> PerformanceRow:
    cases, controls = (
        new.entries(Signal(k, check.signal.name), check.site) for k in (Kind.CASES, Kind.CONTROLS)
    )
    risks = np.concatenate([cases.value, controls.value], dtype=np.float64)
    patients, observed = len(np.unique(new.patient_of(cases))), len(cases.value) / len(risks)
    mean_risk, tolerance = float(risks.mean()), share_tolerance(patients)
    return {
        "outcome": check.signal.name,
        "site": check.site,
        "cases": rounded_count(patients, earlier["cases"] if earlier else None),
        "auroc": _estimate(check.shift.new, earlier["auroc"] if earlier else None),
        "reference_auroc": _estimate(check.shift.reference, earlier["reference_auroc"] if earlier else None),
        "observed_rate": near(observed, observed * tolerance, earlier["observed_rate"] if earlier else None),
        "mean_risk": near(mean_risk, mean_risk * tolerance, earlier["mean_risk"] if earlier else None),
    }


def _estimate(mean: Mean, earlier: Estimate | None) -> Estimate:
    bounds = mean.value + _NORMAL_95 * np.sqrt(mean.variance) * np.array([0, -1, 1])
    exact = dict(zip(("value", "low", "high"), bounds.clip(0, 1).tolist(), strict=True))
    return cast(Estimate, estimate(exact, narrow_tolerance(mean.patients), earlier))


def _notes(
    new: Observations, patients: int, baseline: Baseline, checks: Sequence[Check], noun: str
) -> Iterator[str]:
    """What was not judged, so that silence is not taken for health."""
    if not checks:
        whose = "new" if new.patients < MIN_JUDGED_PATIENTS else "training"
        yield f"The {whose} data are too small to judge: that takes {MIN_JUDGED_PATIENTS} patients or more."
        return
    if patients > new.patients:
        yield f"A sample of about {rounded_count(new.patients):,} of the patients was checked."
    judged = sites_to_judge(new)
    if baseline.sites and not new.members["site"].notna().any():
        yield f"The new {noun} name no site, so they are compared with all training sites together."
    elif baseline.sites and (small := new.members["site"].nunique() - len(judged)):
        yield f"Sites too small to judge by themselves, with under {MIN_JUDGED_PATIENTS} patients: {small}."
    if (trained := new.members.loc[new.members["trained_on"], "patient"].nunique()) >= MIN_PATIENTS:
        yield (
            f"The model was trained on about {rounded_count(trained):,} of these patients. "
            "Their inputs count, and their scores do not."
        )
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
