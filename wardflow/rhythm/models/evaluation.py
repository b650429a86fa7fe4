"""Figures of windows and alarms on test patients, and in cross-validation over all. An abstention is no alert."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from wardflow.core.privacy import MIN_PATIENTS
from wardflow.core.progress import progress
from wardflow.core.splits import positions
from wardflow.core.spreadsheet import write_csv
from wardflow.core.summary import write_summary
from wardflow.evaluation.binary import Ranking
from wardflow.evaluation.intervals import ratio
from wardflow.evaluation.results import Estimate
from wardflow.rhythm.config import Decision
from wardflow.rhythm.data.measured_cohort import measures_of
from wardflow.rhythm.data.measures import barred
from wardflow.rhythm.models.alarms import alarm_figures
from wardflow.rhythm.models.detector import Detector
from wardflow.rhythm.outcomes.labels import RAPID, SLOW, TRANSITION
from wardflow.rhythm.results import FIGURES, GroupedFigures, GroupFigures, RhythmEvaluation
from wardflow.rhythm.sources import annotations as marks

FOLDS = 5
GROUPS = "groups.csv"

Decide = Callable[[pd.DataFrame, pd.DataFrame], pd.DataFrame]
"""Given training windows and others, a table with `alert` for the others."""

_FACTS = ["record_id", "start_s", "patient_id", "site", "rhythm", "label", "gated", "unreadable", "onset_s"]
# The American Heart Association's goals (Kerber et al., 1997), by the rhythms that each is about.
_RHYTHMS: dict[str, tuple[tuple[str, ...], float | None]] = {
    "Fibrillation and flutter": ((marks.FIBRILLATION, marks.FLUTTER), 0.9),
    "Rapid ventricular tachycardia": ((RAPID,), 0.75),
    "Normal sinus rhythm": ((marks.SINUS,), 0.99),
    "Asystole": ((marks.ASYSTOLE,), 0.95),
    "Atrial fibrillation and flutter": ((marks.ATRIAL,), 0.95),
    "Other annotated rhythms": ((marks.OTHER,), 0.95),
    "Unmarked time": ((marks.UNMARKED,), None),
    "Noise": ((marks.NOISE,), None),
}


def evaluate(cohort: pd.DataFrame, detector: Detector, decision: Decision, out: Path, seed: int) -> None:
    """Write `summary.json`, and the private `predictions.parquet` and `groups.csv`."""
    test = cohort[cohort["split"] == "test"]
    decided = test[_FACTS].join(detector.decide(measures_of(test), barred(test)))
    tested = decided.dropna(subset="label")
    tested.to_parquet(out / "predictions.parquet", index=False)
    crossed = cross_validate(cohort, deciding_with(decision, seed))
    progress(f"Scored {len(tested):,} test windows, and {len(crossed):,} in cross-validation")
    tables = breakdown(crossed)
    write_csv(pd.json_normalize([row for rows in tables.values() for row in rows]), out / GROUPS)
    held_out, crossed_all = _of_records("Test patients", decided), tables["protocols"][0]
    summary: RhythmEvaluation = {
        **figures_by_group(crossed, detector.threshold),
        "headline": _headline(tested, held_out) | {f"cv_{n}": v for n, v in _values(crossed_all).items()},
        "test": _hidden(held_out),
        "folds": FOLDS,
        "not_scored": crossed["not_scored"].value_counts().sort_index().div(len(crossed)).to_dict(),
        "repaired": float((cohort["repaired"][crossed.index] & crossed["not_scored"].isna()).mean()),
    }
    write_summary(out, summary)


def figures_by_group(decided: pd.DataFrame, threshold: float) -> GroupedFigures:
    """The figures of windows with their facts, `risk` and `alert`. Small groups are hidden."""
    tables = breakdown(_pool_small_databases(decided))
    return {
        "headline": _headline(decided.dropna(subset="label"), tables["protocols"][0]),
        "threshold": threshold,
        "protocols": [_hidden(row) for row in tables["protocols"]],
        "rhythms": [_hidden(row) for row in tables["rhythms"]],
        "databases": [_hidden(row) for row in tables["databases"]],
    }


def _headline(labelled: pd.DataFrame, group: GroupFigures) -> dict[str, float]:
    auroc = Ranking(labelled["label"], labelled["risk"].fillna(0)).metrics()["auroc"]
    return ({} if np.isnan(auroc) else {"auroc": auroc}) | _values(group)


def _values(group: GroupFigures) -> dict[str, float]:
    values = {name: estimate["value"] for name in FIGURES if (estimate := group[name])}
    alarms = group["alarms"]
    found, false = alarms["episodes_found"], alarms["false_alarms_per_hour"]
    values_of_alarms = {
        "episodes_found": found["value"] if found else None,
        "seconds_to_alert": alarms["seconds_to_alert"],
        "false_alarms_per_hour": false["value"] if false else None,
    }
    return {name: value for name, value in (*values.items(), *values_of_alarms.items()) if value is not None}


def deciding_with(decision: Decision, seed: int) -> Decide:
    return lambda known, new: Detector.fit(known, decision, seed).decide(measures_of(new), barred(new))


def cross_validate(cohort: pd.DataFrame, decide: Decide, salt: str = "folds") -> pd.DataFrame:
    """Each window as decided without its patient. A fold whose others lack a class is left out."""
    patients = np.sort(cohort["patient_id"].unique())
    dealt = patients[np.argsort(positions(patients, salt), kind="stable")]
    folds = cohort["patient_id"].map({patient: place % FOLDS for place, patient in enumerate(dealt)})
    parts = []
    for fold, new in cohort.groupby(folds):
        known = cohort[folds != fold]
        if known.loc[known["gated"].isna(), "label"].nunique() == 2:
            parts.append(new[_FACTS].join(decide(known, new)))
    return pd.concat(parts).sort_index()


def breakdown(decided: pd.DataFrame) -> dict[str, list[GroupFigures]]:
    """Figures with intervals by protocol, by rhythm and by database. Small groups are not yet hidden."""
    slow_counted = decided.assign(label=decided["label"].mask(decided["rhythm"] == SLOW, 0))
    protocols = {
        "With the published exclusions": published_subset(decided),
        "With slow tachycardia as non-shockable": slow_counted,
    }
    rhythms: list[GroupFigures] = [
        {**_group(name, decided[decided["rhythm"].isin(kinds)]), "goal": goal}
        for name, (kinds, goal) in _RHYTHMS.items()
    ]
    rhythms += [
        {**_group(name, decided[decided["rhythm"] == kind].assign(label=0)), "goal": None}
        for name, kind in (
            ("Slow ventricular tachycardia (not counted)", SLOW),
            ("Transitions (not counted)", TRANSITION),
        )
    ]
    return {
        "protocols": [
            _of_records("All labelled windows", decided),
            *(_group(name, rows) for name, rows in protocols.items()),
        ],
        "rhythms": [row for row in rhythms if any(row["patients"].values())],
        "databases": _databases(decided),
    }


def published_subset(decided: pd.DataFrame) -> pd.DataFrame:
    """Without noise, asystole, and what is unreadable, clipped or as small as fine fibrillation."""
    is_noise = decided["rhythm"].isin((marks.NOISE, marks.ASYSTOLE)) | decided["unreadable"]
    return decided[~is_noise & decided["gated"].isna()]


def _databases(decided: pd.DataFrame) -> list[GroupFigures]:
    return [_of_records(str(site), rows) for site, rows in decided.groupby("site")]


def _pool_small_databases(decided: pd.DataFrame) -> pd.DataFrame:
    """A small folder may bear a patient's name."""
    is_small = decided.groupby("site")["patient_id"].transform("nunique") < MIN_PATIENTS
    return decided.assign(site=decided["site"].mask(is_small, "smaller databases"))


def _of_records(name: str, rows: pd.DataFrame) -> GroupFigures:
    return {**_group(name, rows), "alarms": alarm_figures(rows)}


def _group(name: str, rows: pd.DataFrame) -> GroupFigures:
    shockable, others = _tally(rows, 1), _tally(rows, 0)
    return {
        "group": name,
        "patients": {"sensitivity": len(shockable), "specificity": len(others)},
        "sensitivity": _share(shockable),
        "specificity": _share(others),
    }


def _tally(rows: pd.DataFrame, label: int) -> pd.DataFrame:
    """For each patient with windows of that label: how many were decided rightly, and how many there are."""
    own = rows[rows["label"] == label]
    return (own["alert"] == bool(label)).groupby(own["patient_id"]).agg(["sum", "size"])


def _share(tally: pd.DataFrame) -> Estimate:
    right, total = tally.to_numpy(dtype=float).reshape(-1, 2).T
    return ratio(right, total).bounded(len(tally))


def _hidden(group: GroupFigures) -> GroupFigures:
    """The group without the figures, or the counts, of fewer than 11 patients."""
    hidden: GroupFigures = {**group, "patients": {**group["patients"]}}
    for name in FIGURES:
        if 0 < (group["patients"][name] or 0) < MIN_PATIENTS:
            hidden[name] = hidden["patients"][name] = None
    if "alarms" in group:
        alarms = hidden["alarms"] = group["alarms"].copy()
        if hidden["sensitivity"] is None:
            alarms["episodes"] = alarms["episodes_found"] = None
            alarms["seconds_to_alert"] = alarms["seconds_to_alert_90"] = None
        if hidden["specificity"] is None:
            alarms["false_alarms_per_hour"] = None
    return hidden
