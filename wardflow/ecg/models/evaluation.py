"""Score the test patients once."""

from collections.abc import Iterator
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wardflow.core.parallel import spread
from wardflow.core.privacy import MIN_PATIENTS
from wardflow.core.progress import progress
from wardflow.core.summary import write_summary
from wardflow.ecg.models.beat_autoencoders import BeatAutoencoders, error_summary
from wardflow.ecg.models.figures import label_figures
from wardflow.ecg.models.metrics import macro_metrics
from wardflow.ecg.models.predictor import Predictor
from wardflow.ecg.models.recordings import Cohort
from wardflow.ecg.models.strips import beat_rows
from wardflow.ecg.results import (
    AutoencoderEvaluation,
    EcgEvaluation,
    LeadSet,
    LeadSetCalibration,
    Reconstruction,
)
from wardflow.ecg.scoring.model import risk_columns
from wardflow.ecg.signals import Signals
from wardflow.evaluation.calibration import calibration_estimates
from wardflow.evaluation.results import Estimate
from wardflow.methods.drvae.base import LatentModel
from wardflow.waveforms.channels import LEADS

_MAX_BEATS = 3000


def evaluate(
    signals: Signals, predictor: Predictor, autoencoders: BeatAutoencoders | None, out: Path, seed: int
) -> None:
    """Write `summary.json`, and the private `predictions.parquet` with a row for each test ECG."""
    test = Cohort.of(signals, "test")
    # As in scoring, an ECG gets no risk from leads that no training ECG had.
    test = Cohort(signals, test.positions[(test.present & predictor.reads).any(axis=1)])
    risks = predictor.risks(test)
    rows = _predictions(test, predictor.labels, risks)
    rows.to_parquet(out / "predictions.parquet", index=False)
    figures = label_figures(rows, predictor.labels, seed)
    progress(f"Scored {len(test):,} test ECGs")
    sample = test.at_most(_MAX_BEATS, seed)
    reconstruction = _reconstruction(autoencoders, sample, seed) if autoencoders else None
    summary: EcgEvaluation = {
        **figures,
        "lead_sets": [
            {
                "leads": tuple(compress(LEADS, predictor.reads)),
                "auroc": figures["macro"]["auroc"],
                "calibration": _calibration(predictor, test, risks),
            },
            *_with_fewer_leads(predictor, test, seed),
        ],
        "reconstruction": reconstruction,
    }
    write_summary(out, summary)


def _predictions(test: Cohort, names: list[str], risks: NDArray[np.float64]) -> pd.DataFrame:
    columns = [
        test.records[["record_id", "patient_id", "age", "sex", "site", "time"]].reset_index(drop=True),
        pd.DataFrame(test.labels.astype(np.int8), columns=[f"label_{name}" for name in names]),
        pd.DataFrame(risks, columns=risk_columns(names)),
    ]
    return pd.concat(columns, axis=1)


def _with_fewer_leads(predictor: Predictor, test: Cohort, seed: int) -> Iterator[LeadSet]:
    for leads, own in predictor.lead_sets.items():
        having = test.with_only(leads)
        if len(set(having.patients)) >= MIN_PATIENTS:
            risks = predictor.risks(having)
            auroc = macro_metrics(having.labels, risks, having.patients, seed)["auroc"]
            yield {"leads": leads, "auroc": auroc, "calibration": _calibration(own, having, risks)}


def _calibration(predictor: Predictor, test: Cohort, risks: NDArray[np.float64]) -> LeadSetCalibration:
    patients = np.repeat(test.patients, risks.shape[1])
    slope, intercept = calibration_estimates(test.labels.ravel().astype(float), risks.ravel(), patients)
    return {"slope": slope, "intercept": intercept, "uncalibrated": predictor.uncalibrated}


def _reconstruction(autoencoders: BeatAutoencoders, sample: Cohort, seed: int) -> Reconstruction | None:
    """Each model's errors, and the predictor's AUROC on its reconstructions and on the beats themselves."""
    rows, test = beat_rows(sample)
    if len(set(test.patients)) < MIN_PATIENTS:
        return None

    def auroc(logits: NDArray[np.float32]) -> Estimate:
        return macro_metrics(test.labels, logits, test.patients, seed)["auroc"]

    def judged(autoencoder: LatentModel) -> AutoencoderEvaluation:
        errors, logits = autoencoder.errors_and_logits(rows)
        return {**error_summary(errors), "auroc": auroc(logits)}

    drvae, plain, ppca = spread(judged, [autoencoders.drvae, autoencoders.plain, autoencoders.ppca])
    return {
        "beats_auroc": auroc(autoencoders.ppca.logits(rows)),
        "drvae": drvae,
        "plain": plain,
        "ppca": ppca,
    }
