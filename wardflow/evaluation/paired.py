"""A model beside another score: on the same patients, at the same alert burden, with paired intervals.

Rows have `patient_id`, `label`, `risk` and, if the model has a threshold, `alert`. Hourly rows also have `stay_id`,
`hour` and `hours_since_onset`, and those of a stay are together and in order.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from wardflow.evaluation.binary import (
    Ranking,
    class_sizes,
    count_patients,
    ranking_estimate,
    ranking_estimates,
)
from wardflow.evaluation.bootstrap import Weights, bootstrap
from wardflow.evaluation.burden import Sweep
from wardflow.evaluation.intervals import Spread, clipped, share_estimate
from wardflow.evaluation.paired_results import ComparatorKind, Comparison, Paired, PairedFigures
from wardflow.evaluation.results import Estimate, Timing
from wardflow.evaluation.ward import Flags, Ward, flags, ranked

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


class Contest:
    """The model's alerts beside as many of another score. Without `alert`, each gets as many as there are cases."""

    def __init__(self, rows: pd.DataFrame, score: Floats, timing: Timing | None) -> None:
        self.ward = ward = Ward(rows, timing)
        risk = rows["risk"].to_numpy(float, na_value=np.nan)
        alert = flags(rows["alert"]) if "alert" in rows else ward.label
        # A score that is often absent may not reach the model's burden. The model then comes down to it.
        pace = min(alert, ~np.isnan(score), key=ward.burden)
        self.burden, self._sent = ward.burden(pace), ward.by_patient(ward.sent(pace))
        self.alert = alert if "alert" in rows and pace is alert else None
        """The model's own alerts, if it keeps them."""
        self._sweeps = {
            "model": Sweep.around(ward, risk, [self.burden]) if self.alert is None else Sweep.of(ward, alert),
            "other": Sweep.around(ward, score, [self.burden]),
        }
        self._rankings = {
            "model": Ranking(ward.label, ranked(risk)),
            "other": Ranking(ward.label, ranked(score)),
        }
        self._cases, self._others = ward.by_patient(ward.case), ward.by_patient(~ward.case)
        self._first_rows = np.unique(ward.patient_of_row, return_index=True)[1]

    def statistics(self, weights: Weights) -> dict[str, float]:
        """Figures such as `model found` and `difference auroc`, given for each row its patient's weight."""
        of_patients = weights[self._first_rows]
        sent = float(self._sent @ of_patients)
        found: dict[str, dict[str, float]] = {
            side: {
                **self._rankings[side].metrics(weights),
                "found": sweep.found(sent, of_patients) / self._cases.dot(of_patients),
                "others_alerted": sweep.others_alerted(sent, of_patients) / self._others.dot(of_patients),
            }
            for side, sweep in self._sweeps.items()
        }
        found["difference"] = {name: value - found["other"][name] for name, value in found["model"].items()}
        return {f"{side} {name}": value for side in found for name, value in found[side].items()}


def difference_estimate(name: str, difference: Spread, patients: int) -> Estimate:
    """The interval of a paired difference that rests on so many patients."""
    # One more patient, on whom the two scores disagree by half of what they can. Pairs move an AUROC half as far.
    step = (0.25 if name == "auroc" else 0.5) / max(patients, 1)
    return clipped(difference.unbounded(patients, step, step), -1, 1)


def compare(rows: pd.DataFrame, other: Comparator, timing: Timing | None, seed: int = 0) -> Comparison:
    """The model keeps its own alerts, and the other gets as many. Without `alert`, each gets as many as cases.

    `timing` is None unless the rows are hourly. A row without a score ranks lowest and never alerts.
    """
    score = np.asarray(other.score, dtype=np.float64)
    record = next(key for key in ("stay_id", "record_id", "patient_id") if key in rows)
    is_shared = rows[record].isin(rows.loc[~np.isnan(score), record].unique()).to_numpy()
    shared, score = rows[is_shared], score[is_shared]
    label, patient = shared["label"].to_numpy() == 1, pd.factorize(shared["patient_id"])[0]
    patients, cases = count_patients(label, patient)
    ward = Ward(shared, timing)
    is_judged, is_reversed, notes = ward.can_be_judged, bool(other.lower_is_worse), list(other.notes)
    if is_judged and other.kind == "recorded":
        runs_backwards = _runs_backwards(label, -score if is_reversed else score, patient, seed)
        if runs_backwards and other.lower_is_worse is None:
            is_reversed = True
            notes.append("Its lower values clearly go with the outcome, so they were taken as the worse.")
        elif runs_backwards:
            notes.append(
                "It runs against its stated direction, which flatters the model. Check lower_is_worse."
            )
    case, oriented = ward.case, -score if is_reversed else score
    return {
        "name": other.name,
        "kind": other.kind,
        "patients": patients,
        "cases": cases if is_judged else None,
        "stays": len(case),
        "case_stays": int(case.sum()) if is_judged else None,
        "patients_without": rows["patient_id"].nunique() - patients,
        "unscored_share": float(np.isnan(score).mean()) if is_judged else 0.0,
        "lower_is_worse": is_reversed,
        "notes": notes,
        "figures": _figures(Contest(shared, oriented, timing), seed) if is_judged else None,
    }


def _runs_backwards(label: NDArray[np.bool_], score: Floats, patient: NDArray[np.intp], seed: int) -> bool:
    known = ~np.isnan(score)
    ranking = Ranking(label[known], score[known])
    if not ranking.metrics()["auroc"] < 0.5:
        return False
    high = ranking_estimates(ranking, label[known], patient[known], seed=seed)["auroc"]["high"]
    return high is not None and high < 0.5


def _figures(contest: Contest, seed: int) -> PairedFigures:
    ward = contest.ward
    spreads = bootstrap(contest.statistics, ward.patient_of_row, seed=seed)
    sizes = class_sizes(ward.label, ward.patient_of_row)

    def paired(name: str, model: Estimate, other: Estimate, patients: int) -> Paired:
        difference = difference_estimate(name, spreads[f"difference {name}"], patients)
        return {"model": model, "other": other, "difference": difference}

    def ranking(name: str) -> Paired:
        model, other = (
            ranking_estimate(name, spreads[f"{side} {name}"], *sizes) for side in ("model", "other")
        )
        return paired(name, model, other, min(sizes))

    def share(name: str, among: NDArray[np.bool_], hits: Callable[[Flags], Flags]) -> Paired:
        patients = ward.patients_among(among)
        model, other = (spreads[f"{side} {name}"].bounded(patients) for side in ("model", "other"))
        if contest.alert is not None:
            model = share_estimate(hits(contest.alert), among, ward.patient)
        return paired(name, model, other, patients)

    return {
        "auroc": ranking("auroc"),
        "auprc": ranking("auprc"),
        "burden": contest.burden,
        "found": share("found", ward.case, ward.found),
        "others_alerted": share("others_alerted", ~ward.case, ward.alerted),
    }
