"""Score the test patients once."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wardflow.core.privacy import MIN_PATIENTS
from wardflow.core.progress import progress
from wardflow.core.summary import write_summary
from wardflow.ecg.models.beat_autoencoders import BeatAutoencoders, error_summary
from wardflow.ecg.models.figures import label_figures
from wardflow.ecg.models.metrics import macro_metrics
from wardflow.ecg.models.predictor import Predictor
from wardflow.ecg.models.recordings import Cohort
from wardflow.ecg.models.strips import beat_rows
from wardflow.ecg.results import AutoencoderEvaluation, EcgEvaluation, LeadSet, Reconstruction
from wardflow.ecg.scoring.model import risk_columns
from wardflow.ecg.signals import Signals
from wardflow.evaluation.results import Estimate
from wardflow.methods.drvae.base import LatentModel
from wardflow.waveforms.channels import LEADS

LEAD_SETS = (("I", "II", "V1", "V2", "V3", "V4", "V5", "V6"), ("II", "V1", "V5"), ("I",))

_MAX_BEATS = 3000


def evaluate(
    signals: Signals, predictor: Predictor, autoencoders: BeatAutoencoders | None, out: Path, seed: int
) -> None:
    """Write `summary.json`, and the private `predictions.parquet` with a row for each test ECG."""
    test = Cohort.of(signals, "test")
    rows = _predictions(test, predictor.labels, predictor.risks(test))
    rows.to_parquet(out / "predictions.parquet", index=False)
    figures = label_figures(rows, predictor.labels, seed)
    progress(f"Scored {len(test):,} test ECGs")
    sample = test.at_most(_MAX_BEATS, seed)
    reconstruction = _reconstruction(autoencoders, sample, seed) if autoencoders else None
    summary: EcgEvaluation = {
        **figures,
        "lead_sets": [
            {"leads": LEADS, "auroc": figures["macro"]["auroc"]},
            *(_with_leads(replace(test, leads=leads), predictor, seed) for leads in LEAD_SETS),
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


def _with_leads(test: Cohort, predictor: Predictor, seed: int) -> LeadSet:
    risks = predictor.risks(test)
    scored = ~np.isnan(risks).any(axis=1)
    macro = macro_metrics(test.labels[scored], risks[scored], test.patients[scored], seed)
    return {"leads": test.leads, "auroc": macro["auroc"]}


def _reconstruction(autoencoders: BeatAutoencoders, sample: Cohort, seed: int) -> Reconstruction | None:
    """Each model's errors, and the predictor's AUROC on its reconstructions and on the beats themselves."""
    rows, test = beat_rows(sample)
    if len(set(test.patients)) < MIN_PATIENTS:
        return None

    def auroc(examples: NDArray[np.float32]) -> Estimate:
        return macro_metrics(test.labels, autoencoders.drvae.logits(examples), test.patients, seed)["auroc"]

    def judged(autoencoder: LatentModel) -> AutoencoderEvaluation:
        return {**error_summary(autoencoder.errors(rows)), "auroc": auroc(autoencoder.reconstruct(rows))}

    return {
        "beats_auroc": auroc(rows),
        "drvae": judged(autoencoders.drvae),
        "plain": judged(autoencoders.plain),
        "ppca": judged(autoencoders.ppca),
    }
