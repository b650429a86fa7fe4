"""A model beside another score: on the same patients, at the same alert burden, with paired intervals.

Rows have `patient_id`, `label`, `risk` and, if the model has a threshold, `alert`. Hourly rows also have `stay_id`,
`hour` and `hours_since_onset`, and those of a stay are together and in order.
"""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from wardflow.evaluation.alarms import alerts_per_100_days
from wardflow.evaluation.binary import Ranking, count_patients
from wardflow.evaluation.bootstrap import Weights, bootstrap
from wardflow.evaluation.paired_results import ComparatorKind, Comparison, Paired, PairedFigures
from wardflow.evaluation.stays import can_judge, peaks

IN_TIME_HOURS = 12

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Comparator:
    name: str
    kind: ComparatorKind
    score: ArrayLike
    """For each row, on any scale. NaN where it has none."""
    lower_is_worse: bool | None = False
    """None leaves that to the outcomes, which must then show it clearly."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Alerting:
    """What alerts on these rows cost and find. Hourly rows are judged by the stay, and others one by one."""

    rows: pd.DataFrame
    silence_hours: int | None
    """None unless hourly."""

    def burden(self, alert: NDArray[np.bool_]) -> float:
        if self.silence_hours is None:
            return 100 * float(alert.mean())
        return alerts_per_100_days(self.rows, alert, self.silence_hours)

    def units(self, alert: NDArray[np.bool_]) -> pd.DataFrame:
        """For each stay or row: `case`, and `alerted` as 0 or 1."""
        if self.silence_hours is None:
            return pd.DataFrame({"case": self.rows["label"].to_numpy() == 1, "alerted": alert.astype(float)})
        stays = peaks(self.rows, alert & in_time(self.rows), self.rows["hours_since_onset"])
        return pd.DataFrame({"case": stays["case"], "alerted": stays["peak"].fillna(0)})

    def first_rows(self) -> NDArray[np.intp]:
        """Where each of the `units` begins."""
        if self.silence_hours is None:
            return np.arange(len(self.rows))
        return np.flatnonzero(~self.rows["stay_id"].duplicated().to_numpy())

    def alerted_at(self, score: Floats, burden: float) -> Floats:
        """Each unit's chance of an alert when this score alerts just so much.

        A score in whole points has no threshold for most burdens, so the two around it are mixed.
        """
        levels = np.append(np.unique(score[~np.isnan(score)]), np.inf)
        within = bisect_left(levels, True, key=lambda level: self.burden(score >= level) <= burden)
        fewer, more = score >= levels[within], score >= levels[max(within - 1, 0)]
        least, most = self.burden(fewer), self.burden(more)
        share = (burden - least) / (most - least) if most > least else 0
        return ((1 - share) * self.units(fewer)["alerted"] + share * self.units(more)["alerted"]).to_numpy()


def in_time(rows: pd.DataFrame) -> NDArray[np.bool_]:
    """The hours in which an alert counts: for a case, the last 12 before onset, and any that the task asks about."""
    return ~(rows["hours_since_onset"].to_numpy() < -IN_TIME_HOURS) | (rows["label"].to_numpy() == 1)


def compare(rows: pd.DataFrame, other: Comparator, silence_hours: int | None, seed: int = 0) -> Comparison:
    """The model keeps its own alerts, and the other gets as many. Without `alert`, each gets as many as cases.

    `silence_hours` is None unless the rows are hourly. A row without a score ranks lowest and never alerts.
    """
    score = np.asarray(other.score, dtype=np.float64)
    record = next(key for key in ("stay_id", "record_id", "patient_id") if key in rows)
    is_shared = rows[record].isin(rows.loc[~np.isnan(score), record].unique()).to_numpy()
    shared, score = rows[is_shared], score[is_shared]
    label, patient = shared["label"].to_numpy() == 1, pd.factorize(shared["patient_id"])[0]
    patients, cases = count_patients(label, patient)
    is_judged, is_reversed, notes = can_judge(label, patient), bool(other.lower_is_worse), list(other.notes)
    if is_judged and other.kind == "recorded":
        runs_backwards = _runs_backwards(label, -score if is_reversed else score, patient, seed)
        if runs_backwards and other.lower_is_worse is None:
            is_reversed = True
            notes.append("Its lower values clearly go with the outcome, so they were taken as the worse.")
        elif runs_backwards:
            notes.append(
                "It runs against its stated direction, which flatters the model. Check lower_is_worse."
            )
    alerting, oriented = Alerting(shared, silence_hours), -score if is_reversed else score
    return {
        "name": other.name,
        "kind": other.kind,
        "patients": patients,
        "cases": cases if is_judged else None,
        "patients_without": rows["patient_id"].nunique() - patients,
        "unscored_share": float(np.isnan(score).mean()) if is_judged else 0.0,
        "lower_is_worse": is_reversed,
        "notes": notes,
        "figures": _figures(alerting, oriented, patient, seed) if is_judged else None,
    }


def _runs_backwards(label: NDArray[np.bool_], score: Floats, patient: NDArray[np.intp], seed: int) -> bool:
    known = ~np.isnan(score)
    ranking = Ranking(label[known], score[known])
    if not ranking.metrics()["auroc"] < 0.5:
        return False
    high = bootstrap(ranking.metrics, patient[known], seed=seed)["auroc"]["high"]
    return high is not None and high < 0.5


def _figures(alerting: Alerting, score: Floats, patient: NDArray[np.intp], seed: int) -> PairedFigures:
    rows = alerting.rows
    label, risk = rows["label"].to_numpy() == 1, rows["risk"].to_numpy(float, na_value=np.nan)
    alert = rows["alert"].to_numpy(bool, na_value=False) if "alert" in rows else label
    # A score that is often absent may not reach the model's burden. The model then comes down to it.
    burden = min(alerting.burden(alert), alerting.burden(~np.isnan(score)))
    own, first = alerting.units(alert), alerting.first_rows()
    keeps_alerts = "alert" in rows and burden == alerting.burden(alert)
    ours = own["alerted"].to_numpy() if keeps_alerts else alerting.alerted_at(risk, burden)
    sides = {"model": (risk, ours), "other": (score, alerting.alerted_at(score, burden))}
    rankings = {side: Ranking(label, _ranks(values)) for side, (values, _) in sides.items()}
    groups = {"found": own["case"].to_numpy(), "others_alerted": ~own["case"].to_numpy()}

    def statistics(weights: Weights) -> dict[str, float]:
        shares = {name: weights[first] * group for name, group in groups.items()}
        found = {
            side: rankings[side].metrics(weights)
            | {name: weight @ alerted / weight.sum() for name, weight in shares.items()}
            for side, (_, alerted) in sides.items()
        }
        found["difference"] = {name: value - found["other"][name] for name, value in found["model"].items()}
        return {f"{side} {name}": value for side in found for name, value in found[side].items()}

    estimates = bootstrap(statistics, patient, seed=seed)

    def paired(name: str) -> Paired:
        model, other, difference = (estimates[f"{side} {name}"] for side in ("model", "other", "difference"))
        return {"model": model, "other": other, "difference": difference}

    return {
        "auroc": paired("auroc"),
        "auprc": paired("auprc"),
        "burden": burden,
        "found": paired("found"),
        "others_alerted": paired("others_alerted"),
    }


def _ranks(score: Floats) -> Floats:
    return pd.Series(score).rank(method="dense").fillna(0).to_numpy()
