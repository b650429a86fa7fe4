"""On validation patients: each candidate's calibration and threshold, and the one that ships."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import xlog1py, xlogy

from wardflow.evaluation.binary import Ranking, count_patients
from wardflow.evaluation.calibration import Calibrator
from wardflow.evaluation.utility import best_threshold, utility
from wardflow.files import read_json, write_json
from wardflow.icu.grid import GridSpec
from wardflow.operations.icu.predictors import BASELINE
from wardflow.privacy import shown

SHIPPABLE = ("trees", "gil", "blend")
GIL_SHARES = (0.2, 0.35, 0.5, 0.65, 0.8)
_FILE = "selection.json"

Scores: TypeAlias = pd.DataFrame | Mapping[str, NDArray[np.float64]]


@dataclass(frozen=True)
class Candidate:
    """A weighted sum of predictors' scores, made a risk, and the risk at which it alerts."""

    shares: Mapping[str, float]
    calibrator: Calibrator
    threshold: float

    def risk(self, scores: Scores) -> NDArray[np.float64]:
        return self.calibrator(_mix(self.shares, scores))

    def alert(self, risk: NDArray[np.float64]) -> NDArray[np.bool_]:
        return risk >= self.threshold


@dataclass(frozen=True)
class Selection:
    spec: GridSpec
    candidates: Mapping[str, Candidate]
    shipped: str

    def save(self, folder: Path) -> None:
        candidates = {name: asdict(candidate) for name, candidate in self.candidates.items()}
        write_json(
            folder / _FILE, {"shipped": self.shipped, "candidates": candidates, "spec": self.spec.to_dict()}
        )

    @classmethod
    def load(cls, folder: Path) -> "Selection":
        stored = read_json(folder / _FILE)
        candidates = {
            name: Candidate(item["shares"], Calibrator(**item["calibrator"]), item["threshold"])
            for name, item in stored["candidates"].items()
        }
        return cls(GridSpec.from_dict(stored["spec"]), candidates, stored["shipped"])


def select(rows: pd.DataFrame, spec: GridSpec, ship: str = "best") -> Selection:
    """Choose from the validation rows of `score_labelled`.

    Log loss decides. It uses every row, whereas utility rests on the few near the threshold, and so
    is too noisy to tell close candidates apart.
    """

    def fit(**shares: float) -> Candidate:
        return _fit(shares, rows, spec.task.hourly)

    blends = [fit(trees=round(1 - share, 2), gil=share) for share in GIL_SHARES]
    candidates = {
        "trees": fit(trees=1.0),
        "gil": fit(gil=1.0),
        "blend": min(blends, key=lambda blend: _log_loss(blend, rows)),
        BASELINE: fit(**{BASELINE: 1.0}),
    }
    best = min(SHIPPABLE, key=lambda name: _log_loss(candidates[name], rows))
    return Selection(spec, candidates, best if ship == "best" else ship)


def describe(selection: Selection, rows: pd.DataFrame) -> dict[str, Any]:
    """The choice and the validation figures behind it. They flatter, since the choice was made on them."""
    hourly = selection.spec.task.hourly
    candidates = {}
    for name, candidate in selection.candidates.items():
        risk = candidate.risk(rows)
        candidates[name] = {
            "shares": candidate.shares,
            "threshold": candidate.threshold,
            "log_loss": _log_loss(candidate, rows),
            **Ranking(rows["label"], risk).metrics(),
            "utility": utility(rows["gain"].to_numpy(), candidate.alert(risk)) if hourly else None,
        }
    patients, cases = count_patients(rows["label"], rows["patient_id"])
    return {
        "task": asdict(selection.spec.task),
        "shipped": selection.shipped,
        "patients": shown(patients),
        "cases": shown(cases),
        "candidates": candidates,
    }


def _fit(shares: Mapping[str, float], rows: pd.DataFrame, hourly: bool) -> Candidate:
    score = _mix(shares, rows)
    calibrator = Calibrator.fit(rows["label"], score)
    risk = calibrator(score)
    if hourly:
        return Candidate(shares, calibrator, best_threshold(rows["gain"].to_numpy(), risk))
    # As many alerts as cases, where sensitivity equals precision: the 2012 Challenge scored the lower one.
    return Candidate(shares, calibrator, float(np.quantile(risk, 1 - rows["label"].mean())))


def _mix(shares: Mapping[str, float], scores: Scores) -> NDArray[np.float64]:
    return np.sum([share * np.asarray(scores[name]) for name, share in shares.items()], axis=0)


def _log_loss(candidate: Candidate, rows: pd.DataFrame) -> float:
    label, risk = rows["label"].to_numpy(), candidate.risk(rows).clip(1e-12, 1 - 1e-12)
    return -float(np.mean(xlogy(label, risk) + xlog1py(1 - label, -risk)))
