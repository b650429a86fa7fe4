"""Every candidate on the test patients. Nothing is fitted or chosen here."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import logit

from wardflow.core.errors import DataRefused
from wardflow.core.parallel import spread
from wardflow.evaluation.alarms import by_day_of_stay, evaluate_alarm, operating_point
from wardflow.evaluation.binary import evaluate_binary
from wardflow.evaluation.burden import found_by_burden
from wardflow.evaluation.net_benefit import net_benefit
from wardflow.evaluation.paired import Comparator, compare
from wardflow.evaluation.patient_groups import age_bands
from wardflow.evaluation.stays import discrimination, peaks
from wardflow.evaluation.subgroups import evaluate_subgroups
from wardflow.evaluation.utility import utility_estimate
from wardflow.evaluation.ward import Ward
from wardflow.icu.grid import TaskSpec
from wardflow.icu.models.predictors.scores import BASELINE, BEDSIDE
from wardflow.icu.models.selection import Selection
from wardflow.icu.models.targets import NO_TEST_STAY, has_timed_utility
from wardflow.icu.results.data import task_summary
from wardflow.icu.results.evaluation import (
    CandidateEvaluation,
    CutOff,
    HeldOutFigures,
    StayEvaluation,
    Utility,
)

_MOST_PERIODS = 8


def judged_rows(rows: pd.DataFrame, task: TaskSpec) -> pd.DataFrame:
    """Only the Challenge's own figures count the hours from onset on, in which there is nothing left to foresee."""
    if task.hourly and not has_timed_utility(task):
        return rows[~(rows["hours_since_onset"] >= 0)].reset_index(drop=True)
    return rows


def predictions(rows: pd.DataFrame, selection: Selection) -> pd.DataFrame:
    """The rows of `score_labelled` with `risk_<candidate>`, and the shipped model's `risk` and `alert`."""
    if rows.empty:
        raise DataRefused(NO_TEST_STAY)
    rows = judged_rows(rows, selection.spec.task)
    risks = {f"risk_{name}": candidate.risk(rows) for name, candidate in selection.candidates.items()}
    risk = risks[f"risk_{selection.shipped}"]
    unwanted = [*selection.candidates, BEDSIDE, *(["time"] if rows["time"].isna().all() else [])]
    alert = selection.candidates[selection.shipped].alert(risk)
    return rows.drop(columns=unwanted, errors="ignore").assign(risk=risk, alert=alert, **risks)


def evaluate(
    rows: pd.DataFrame, selection: Selection, seed: int, others: Sequence[Comparator] = ()
) -> HeldOutFigures:
    """Safe aggregates of `predictions`. The shipped model is compared with the baselines, and with `others`."""
    task, alert = selection.spec.task, rows["alert"].to_numpy()
    label, patients = rows["label"].to_numpy(), pd.factorize(rows["patient_id"])[0]
    judged = spread(lambda name: _candidate(rows, patients, selection, name, seed), selection.candidates)
    candidates = dict(zip(selection.candidates, judged, strict=True))
    shipped = candidates[selection.shipped]
    estimates = {"utility": shipped.get("utility"), "auroc": shipped["auroc"], "auprc": shipped["auprc"]}
    headline = {name: estimate["value"] for name, estimate in estimates.items() if estimate}
    timing = selection.timing
    ward = Ward(rows, timing)
    alarm = evaluate_alarm(ward, alert)
    if timing:
        headline["alerts_per_100_days"] = ward.burden(alert)
    baselines = [
        Comparator(name, "baseline", rows[f"risk_{name}"])
        for name in (BASELINE, BEDSIDE)
        if name in candidates
    ]
    compared = [*others, *baselines]
    beside = list(spread(lambda other: compare(rows, other, timing, seed), compared))
    # A score that some patients lack would be drawn for other patients than the model is.
    drawn = {
        other.name: (-1 if found["lower_is_worse"] else 1) * np.asarray(other.score, dtype=np.float64)
        for other, found in zip(compared, beside, strict=True)
        if found["stays"] == len(ward.case)
    }
    subgroups = evaluate_subgroups(label, rows["risk"], patients, _groupings(rows), seed=seed)
    if not alarm:
        # The early hours of cases can fill a class that has too few stays.
        for candidate in candidates.values():
            candidate.update({"cases": None, "prevalence": None, "curves": None, "calibration": None})
        for group in subgroups:
            group["auroc"] = None
    return {
        "headline": {name: value for name, value in headline.items() if value is not None},
        "task": task_summary(task),
        "shipped": selection.shipped,
        "threshold": selection.candidates[selection.shipped].threshold,
        "alert_budget": selection.rule.budget,
        "candidates": candidates,
        "timing": timing,
        "beside": beside,
        "found_by_burden": found_by_burden(ward, rows["risk"], drawn) if timing and alarm else None,
        "by_day": by_day_of_stay(ward, rows["risk"], alert, seed) if timing and alarm else [],
        "net_benefit": net_benefit(label, rows["risk"], patients) if alarm else None,
        "per_stay": _per_stay(rows, selection, seed),
        "alarm": alarm,
        "cut_off": _cut_off(rows, patients, seed) if task.hourly and alarm else [],
        "subgroups": subgroups,
    }


def periods(time: pd.Series) -> pd.Series:
    """Calendar quarters or, where there would be over eight, years or spans of years. Null without a date."""
    year, quarter = time.dt.year.astype("Int64"), time.dt.quarter.astype("Int64")
    quarters = 4 * year + quarter
    if quarters.max() - quarters.min() < _MOST_PERIODS:
        return year.astype("string") + " Q" + quarter.astype("string")
    width = math.ceil((year.max() - year.min() + 1) / _MOST_PERIODS)
    first = year - year % width
    return first.astype("string") + ("" if width == 1 else " to " + (first + width - 1).astype("string"))


def hourly_utility(
    rows: pd.DataFrame, alert: NDArray[np.bool_], patients: NDArray[np.int64], task: TaskSpec
) -> Utility:
    """The utility of these alerts. Empty for a task with one prediction per stay."""
    return {"utility": utility_estimate(rows["gain"].to_numpy(), alert, patients)} if task.hourly else {}


def _groupings(rows: pd.DataFrame) -> dict[str, pd.Series]:
    groupings = {"Age": age_bands(rows["age"]), "Sex": rows["sex"], "Site": rows["site"]}
    if "time" in rows:
        groupings["Period"] = periods(rows.groupby("stay_id")["time"].transform("first"))
    return groupings


def _candidate(
    rows: pd.DataFrame, patients: NDArray[np.int64], selection: Selection, name: str, seed: int
) -> CandidateEvaluation:
    risk = rows[f"risk_{name}"].to_numpy()
    utility = hourly_utility(rows, selection.candidates[name].alert(risk), patients, selection.spec.task)
    return {**evaluate_binary(rows["label"], risk, patients, seed=seed), **utility}


def _per_stay(rows: pd.DataFrame, selection: Selection, seed: int) -> StayEvaluation | None:
    """An hourly model judged by each stay's highest risk before onset, rescaled on validation patients."""
    stays = peaks(rows, logit(rows["risk"].clip(1e-12, 1 - 1e-12)), rows["hours_since_onset"]).dropna()
    if selection.stay_calibrator is None or stays.empty:
        return None
    judged = stays["case"], selection.stay_calibrator(stays["peak"]), stays["patient"]
    return {**evaluate_binary(*judged, seed=seed), "net_benefit": net_benefit(*judged)}


def _cut_off(rows: pd.DataFrame, patients: NDArray[np.int64], seed: int) -> list[CutOff]:
    """The shipped model when later hours do not count. A case with no earlier hour counts as missed."""
    since_onset, since_treatment = (
        rows[f"hours_since_{event}"].to_numpy() for event in ("onset", "treatment")
    )
    cuts = {"none": np.full(len(rows), np.nan)}
    if not np.isnan(since_onset).all():
        cuts["onset"] = since_onset
    if not np.isnan(since_treatment).all():
        cuts["treatment"] = np.fmax(since_onset, since_treatment)
    found: list[CutOff] = []
    for name, since_cut in cuts.items():
        counts = ~(since_cut >= 0)
        stays, alerts = peaks(rows, rows["risk"], since_cut).dropna(), peaks(rows, rows["alert"], since_cut)
        case, alerted, patient = alerts["case"], alerts["peak"] == 1, alerts["patient"]
        found.append(
            {
                "cut": name,
                "hourly": discrimination(rows["label"][counts], rows["risk"][counts], patients[counts], seed),
                "per_stay": discrimination(stays["case"], stays["peak"], stays["patient"], seed),
                "alerts": operating_point(case.to_numpy(), alerted.to_numpy(), patient.to_numpy()),
            }
        )
    return found
