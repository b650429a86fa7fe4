"""Fit the detector to training patients, and describe its densities for the report."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import adjusted_rand_score

from wardflow.core.files import write_json
from wardflow.core.privacy import MIN_PATIENTS
from wardflow.core.summary import write_summary
from wardflow.evaluation.binary import Ranking, count_patients
from wardflow.methods.density.classifier import DensityClassifier
from wardflow.methods.density.em import fit_gaussians
from wardflow.methods.density.modes import find_modes
from wardflow.rhythm.config import Decision, WindowGates
from wardflow.rhythm.data.measures import CLASSIC
from wardflow.rhythm.models.detector import Detector, classifier, examples
from wardflow.rhythm.results import DensitiesSummary, MeasureCurves, Surface, UnlabelledFit

GATES = "gates.json"
SHOWN = ("learned", *CLASSIC)

_BINS, _CURVE_POINTS, _PLANE_POINTS = 40, 160, 40
_PLANE = ["leakage", "tcsc"]
_EM_STARTS = 8
_MODE_ROWS, _MODE_BANDWIDTH_SDS, _MODE_MIN_SHARE = 600, 0.35, 0.03

Labels = NDArray[np.bool_]


def train(cohort: pd.DataFrame, gates: WindowGates, decision: Decision, out: Path, seed: int) -> None:
    training = cohort[cohort["split"] == "train"]
    detector = Detector.fit(training, decision, seed)
    detector.save(out)
    write_json(out / GATES, gates.model_dump())
    measures, labels, patients = examples(training)
    measures = detector.learned.extend(measures)
    summary: DensitiesSummary = {
        "decision": {
            "measures": decision.measures,
            "density": decision.density,
            "prior": decision.prior,
            "miss_cost": decision.miss_cost,
            "abstain_cost": decision.abstain_cost,
        },
        "density": detector.densities.density_,
        "threshold": detector.threshold,
        "weights": detector.learned.table["weight"].round(4).to_dict(),
        "held_out": classifier(decision.model_copy(update={"density": "auto"}), seed)
        .fit(measures[detector.deciding], labels, patients)
        .held_out_,
    }
    if min(count_patients(members, patients)[1] for members in (labels, ~labels)) >= MIN_PATIENTS:
        summary["measures"] = {
            name: _curves(
                classifier(decision, seed).fit(measures[[name]], labels, patients), measures[name], labels
            )
            for name in SHOWN
        }
        summary["unlabelled"] = _unlabelled(measures[_PLANE], labels, patients, seed)
    write_summary(out, summary)


def _range(values: pd.Series) -> tuple[float, float]:
    """Rounded and short of the extremes, which are single windows' values."""
    low, high = values.quantile([0.005, 0.995])
    step = 10 ** np.floor(np.log10(max(high - low, 1e-3)) - 1)
    return float(step * np.floor(low / step)), float(step * (np.floor(high / step) + 1))


def _curves(model: DensityClassifier, values: pd.Series, labels: Labels) -> MeasureCurves:
    """Both classes' histograms and densities of one measure, and where that measure alone would alert."""
    span = _range(values)
    grid = pd.DataFrame({values.name: np.linspace(*span, _CURVE_POINTS)})
    per_unit = _BINS / (span[1] - span[0])
    return {
        "range": span,
        "histograms": [
            (np.histogram(own, _BINS, span)[0] * per_unit / len(own)).round(5).tolist()
            for own in (values[~labels], values[labels])
        ],
        "densities": np.exp(model.log_density(grid)).T.round(5).tolist(),
        "alerts": model.predict(grid).tolist(),
        "auroc": Ranking(labels, model.predict_proba(values.to_frame())[:, 1]).metrics()["auroc"],
    }


def _unlabelled(plane: pd.DataFrame, labels: Labels, patients: pd.Series, seed: int) -> UnlabelledFit:
    """What two Gaussians and mean shift find in two published measures, beside the true classes."""
    rows = plane.to_numpy()
    starts = fit_gaussians(rows, 2, n_starts=_EM_STARTS, random_state=seed)
    owners = starts.best.log_joint(rows).argmax(axis=1)
    spans = [_range(plane[name]) for name in plane]
    grid = np.stack(np.meshgrid(*(np.linspace(*span, _PLANE_POINTS) for span in spans)), axis=-1).reshape(
        -1, 2
    )
    classes = DensityClassifier("gaussian").fit(rows, labels).log_density(grid)
    is_shown = min(patients[owners == k].nunique() for k in (0, 1)) >= MIN_PATIENTS
    return {
        "axes": dict(zip(plane, spans, strict=True)),
        "paths": [np.round(path, 5).tolist() for path in starts.paths],
        "agreement": float(adjusted_rand_score(labels, owners)),
        "classes": _surfaces(classes),
        "components": _surfaces(starts.best.log_joint(grid)) if is_shown else None,
        "shares": [[float((owners[labels == k] == own).mean()) for k in (0, 1)] for own in (0, 1)]
        if is_shown
        else None,
        "modes": _modes(rows, patients),
    }


def _surfaces(log_densities: NDArray[np.float64]) -> list[Surface]:
    """[k, points, points]: how far under its own peak each log density lies."""
    return (
        (log_densities - log_densities.max(axis=0))
        .T.reshape(-1, _PLANE_POINTS, _PLANE_POINTS)
        .clip(-9)
        .round(2)
        .tolist()
    )


def _modes(rows: NDArray[np.float64], patients: pd.Series) -> list[list[float]]:
    sample, scale = slice(None, None, -(-len(rows) // _MODE_ROWS)), rows.std(axis=0)
    modes, owners = find_modes(rows[sample] / scale, _MODE_BANDWIDTH_SDS)
    return [
        (mode * scale).round(2).tolist()
        for number, mode in enumerate(modes)
        if (owners == number).mean() >= _MODE_MIN_SHARE
        and patients.iloc[sample][owners == number].nunique() >= MIN_PATIENTS
    ]
