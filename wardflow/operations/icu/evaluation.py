"""Every candidate on the test patients. Nothing is fitted or chosen here."""

from dataclasses import asdict
from typing import Any

import pandas as pd

from wardflow.errors import DataRefused
from wardflow.evaluation.alarms import evaluate_alarm, operating_point
from wardflow.evaluation.binary import evaluate_binary
from wardflow.evaluation.subgroups import age_bands, evaluate_subgroups
from wardflow.evaluation.utility import utility_estimate
from wardflow.operations.icu.selection import Selection


def predictions(rows: pd.DataFrame, selection: Selection) -> pd.DataFrame:
    """The rows of `score_labelled` with `risk_<candidate>`, and the shipped model's `risk` and `alert`."""
    if rows.empty:
        raise DataRefused("The test split has no stay with a known outcome. Add stays, or raise split.test.")
    risks = {f"risk_{name}": candidate.risk(rows) for name, candidate in selection.candidates.items()}
    risk = risks[f"risk_{selection.shipped}"]
    raw_scores = [name for name in selection.candidates if name in rows]
    alert = selection.candidates[selection.shipped].alert(risk)
    return rows.drop(columns=raw_scores).assign(risk=risk, alert=alert, **risks)


def evaluate(rows: pd.DataFrame, selection: Selection, silence_hours: int, seed: int) -> dict[str, Any]:
    """Safe aggregates of `predictions`."""
    task = selection.spec.task
    label, patients = rows["label"].to_numpy(), pd.factorize(rows["patient_id"])[0]
    candidates = {}
    for name, candidate in selection.candidates.items():
        risk = rows[f"risk_{name}"].to_numpy()
        candidates[name] = evaluate_binary(label, risk, patients, seed=seed)
        if task.hourly:
            gain = rows["gain"].to_numpy()
            candidates[name]["utility"] = utility_estimate(gain, candidate.alert(risk), patients, seed)
    if task.hourly:
        alarm = evaluate_alarm(rows, silence_hours, seed)
    else:
        alarm = operating_point(label == 1, rows["alert"].to_numpy(), patients, seed)
    groupings = {"Age": age_bands(rows["age"]), "Sex": rows["sex"], "Site": rows["site"]}
    shipped = candidates[selection.shipped]
    headline = {name: shipped[name]["value"] for name in ("utility", "auroc", "auprc") if name in shipped}
    return {
        "headline": {name: value for name, value in headline.items() if value is not None},
        "task": asdict(task),
        "shipped": selection.shipped,
        "threshold": selection.candidates[selection.shipped].threshold,
        "candidates": candidates,
        "alarm": alarm,
        "subgroups": evaluate_subgroups(label, rows["risk"], patients, groupings, seed=seed),
    }
