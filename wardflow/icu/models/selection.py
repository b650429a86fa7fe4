"""On validation patients: each candidate's calibration and threshold, and the one that ships."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, xlog1py, xlogy

from wardflow.core.files import read_json, write_json
from wardflow.core.privacy import shown
from wardflow.evaluation.alarms import budget_threshold
from wardflow.evaluation.binary import Ranking, count_patients
from wardflow.evaluation.calibration import Calibrator
from wardflow.evaluation.results import Timing
from wardflow.evaluation.stays import peaks
from wardflow.evaluation.utility import steady_threshold, utility
from wardflow.evaluation.ward import Ward
from wardflow.icu.data.features_habits import Usual
from wardflow.icu.grid import GridSpec, TaskSpec
from wardflow.icu.models.config import BLEND, HOURLY_BUDGET, IcuModels
from wardflow.icu.models.predictors.kind import Predictor
from wardflow.icu.models.predictors.scores import BASELINE, BEDSIDE
from wardflow.icu.models.predictors.table import PREDICTORS
from wardflow.icu.models.targets import alert_timing, has_timed_utility
from wardflow.icu.results.data import task_summary
from wardflow.icu.results.evaluation import SelectionSummary, ValidatedCandidate

# The shares that are tried for a predictor as it joins the blend.
BLEND_SHARES = (0.2, 0.3, 0.4, 0.5, 0.65, 0.8)
# About how far the best threshold lies apart, in log odds, between the two hospitals of the 2019 Challenge.
DRIFT_SD = 0.3
_FILE, _USUAL_FILE = "selection.json", "usual.json"

Scores: TypeAlias = pd.DataFrame | Mapping[str, NDArray[np.float64]]


@dataclass(frozen=True)
class AlertRule:
    """How a threshold is set: by the budget, if there is one."""

    budget: float | None = None
    silence_hours: int = IcuModels().silence_hours

    def settled(self, rows: pd.DataFrame, risk: NDArray[np.float64], task: TaskSpec) -> "AlertRule":
        """With the default budget, unless the task has costs of its own or one prediction per stay.

        Where so many hours share the highest risk that they alone exceed it, it rises, lest the model never alert.
        """
        if self.budget is not None or not task.hourly or has_timed_utility(task):
            return self
        least = self.ward(rows, task).burden(risk == risk.max())
        return replace(self, budget=max(HOURLY_BUDGET, float(np.ceil(least))))

    def ward(self, rows: pd.DataFrame, task: TaskSpec) -> Ward:
        return Ward(rows, alert_timing(task, self.silence_hours))


@dataclass(frozen=True)
class Candidate:
    """A weighted sum of predictors' scores, made a risk, and the risk at which it alerts."""

    shares: Mapping[str, float]
    calibrator: Calibrator
    threshold: float

    def log_odds(self, scores: Scores) -> NDArray[np.float64]:
        return self.calibrator.slope * _mix(self.shares, scores) + self.calibrator.intercept

    def risk(self, scores: Scores) -> NDArray[np.float64]:
        return expit(self.log_odds(scores))

    def alert(self, risk: NDArray[np.float64]) -> NDArray[np.bool_]:
        return risk >= self.threshold


@dataclass(frozen=True)
class Selection:
    spec: GridSpec
    candidates: Mapping[str, Candidate]
    shipped: str
    rule: AlertRule
    stay_calibrator: Calibrator | None
    """For an hourly task: from a stay's highest log odds before onset to its risk of ever being a case."""

    @property
    def timing(self) -> Timing | None:
        return alert_timing(self.spec.task, self.rule.silence_hours)

    def scorer(self, predictors: Mapping[str, Predictor]) -> Predictor:
        """The shipped model's calibrated log odds."""
        shipped = self.candidates[self.shipped]
        return lambda grid, rows: shipped.log_odds(
            {name: predictors[name](grid, rows) for name in shipped.shares}
        )

    def save(self, folder: Path) -> None:
        write_json(folder / _FILE, {**asdict(self), "spec": self.spec.to_dict()})

    @classmethod
    def load(cls, folder: Path) -> "Selection":
        stored = read_json(folder / _FILE)
        candidates = {
            name: Candidate(item["shares"], Calibrator(**item["calibrator"]), item["threshold"])
            for name, item in stored["candidates"].items()
        }
        per_stay = stored["stay_calibrator"] and Calibrator(**stored["stay_calibrator"])
        spec, rule = GridSpec.from_dict(stored["spec"]), AlertRule(**stored["rule"])
        return cls(spec, candidates, stored["shipped"], rule, per_stay)


def save_usual(folder: Path, usual: Usual) -> None:
    write_json(folder / _USUAL_FILE, {"usual": asdict(usual)})


def load_usual(folder: Path) -> Usual:
    return Usual(**read_json(folder / _USUAL_FILE)["usual"])


def select(rows: pd.DataFrame, spec: GridSpec, rule: AlertRule, ship: str = "best") -> Selection:
    """Choose from the validation rows of `score_labelled`.

    Log loss decides. It uses every row, whereas utility rests on the few near the threshold, and so
    is too noisy to tell close candidates apart.
    """

    def fit(shares: Mapping[str, float]) -> Candidate:
        return _calibrated(shares, rows)

    names = [kind.name for kind in PREDICTORS if kind.name in rows]
    candidates = {name: fit({name: 1.0}) for name in names}
    candidates[BLEND] = _blend(names, fit, rows)
    # Some outcomes come early in a stay, or to the young, and a baseline that ran the wrong way would be no rival.
    runs_backwards = Ranking(rows["label"], rows[BASELINE]).metrics()["auroc"] < 0.5
    candidates[BASELINE] = fit({BASELINE: -1.0 if runs_backwards else 1.0})
    if rows[BEDSIDE].any():
        candidates[BEDSIDE] = fit({BEDSIDE: 1.0})
    shipped = (
        min([*names, BLEND], key=lambda name: _log_loss(candidates[name], rows)) if ship == "best" else ship
    )
    rule = rule.settled(rows, candidates[shipped].risk(rows), spec.task)
    candidates = {name: _with_threshold(found, rows, spec.task, rule) for name, found in candidates.items()}
    per_stay = None
    if spec.task.hourly:
        stays = peaks(rows, candidates[shipped].log_odds(rows), rows["hours_since_onset"]).dropna()
        per_stay = Calibrator.fit(stays["case"], stays["peak"]) if len(stays) else None
    return Selection(spec, candidates, shipped, rule, per_stay)


def fit_candidate(
    shares: Mapping[str, float], rows: pd.DataFrame, task: TaskSpec, rule: AlertRule
) -> Candidate:
    """Calibrate a mix of the score columns of validation rows, and set its threshold."""
    return _with_threshold(_calibrated(shares, rows), rows, task, rule)


def _calibrated(shares: Mapping[str, float], rows: pd.DataFrame) -> Candidate:
    return Candidate(shares, Calibrator.fit(rows["label"], _mix(shares, rows)), threshold=np.nan)


def _with_threshold(candidate: Candidate, rows: pd.DataFrame, task: TaskSpec, rule: AlertRule) -> Candidate:
    risk = candidate.risk(rows)
    if rule.budget is not None:
        threshold = budget_threshold(risk, rule.ward(rows, task).burden, rule.budget)
    elif task.hourly:
        # A baseline's log odds span less than the drift, which would wash its threshold out.
        drift_sd = 1e-6 if candidate.shares.keys() & {BASELINE, BEDSIDE} else DRIFT_SD
        threshold = expit(steady_threshold(rows["gain"].to_numpy(), candidate.log_odds(rows), drift_sd))
    else:
        # As many alerts as cases, where sensitivity equals precision: the 2012 Challenge scored the lower one.
        threshold = np.quantile(risk, 1 - rows["label"].mean())
    return replace(candidate, threshold=float(threshold))


def describe(selection: Selection, rows: pd.DataFrame) -> SelectionSummary:
    """The choice and the validation figures behind it. They flatter, since the choice was made on them."""
    hourly = selection.spec.task.hourly
    candidates: dict[str, ValidatedCandidate] = {}
    for name, candidate in selection.candidates.items():
        risk = candidate.risk(rows)
        ranking = Ranking(rows["label"], risk).metrics()
        candidates[name] = {
            "shares": candidate.shares,
            "threshold": candidate.threshold,
            "log_loss": _log_loss(candidate, rows),
            "auroc": ranking["auroc"],
            "auprc": ranking["auprc"],
            "utility": utility(rows["gain"].to_numpy(), candidate.alert(risk)) if hourly else None,
        }
    patients, cases = count_patients(rows["label"], rows["patient_id"])
    return {
        "task": task_summary(selection.spec.task),
        "shipped": selection.shipped,
        "patients": shown(patients),
        "cases": shown(cases),
        "candidates": candidates,
    }


def _blend(
    names: Sequence[str], fit: Callable[[Mapping[str, float]], Candidate], rows: pd.DataFrame
) -> Candidate:
    """The best mix of the first two predictors. Each further one joins it if that lowers the log loss."""

    def joined(shares: Mapping[str, float], name: str) -> list[Candidate]:
        return [
            fit({**{other: round(part * (1 - share), 6) for other, part in shares.items()}, name: share})
            for share in BLEND_SHARES
        ]

    first, second, *others = names
    blend = min(joined({first: 1.0}, second), key=lambda mix: _log_loss(mix, rows))
    for name in others:
        blend = min([blend, *joined(blend.shares, name)], key=lambda mix: _log_loss(mix, rows))
    return blend


def _mix(shares: Mapping[str, float], scores: Scores) -> NDArray[np.float64]:
    return np.sum([share * np.asarray(scores[name]) for name, share in shares.items()], axis=0)


def _log_loss(candidate: Candidate, rows: pd.DataFrame) -> float:
    label, risk = rows["label"].to_numpy(), candidate.risk(rows).clip(1e-12, 1 - 1e-12)
    return -float(np.mean(xlogy(label, risk) + xlog1py(1 - label, -risk)))
