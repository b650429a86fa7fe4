"""Build one model's signal store: an index of the validated samples, with the model's labels and splits."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wardflow.core.files import read_json
from wardflow.core.privacy import MIN_PATIENTS
from wardflow.core.splits import SPLITS
from wardflow.core.summary import write_summary
from wardflow.ecg.config import EcgContract
from wardflow.ecg.data.measure import masked_samples
from wardflow.ecg.leads import Reason
from wardflow.ecg.outcomes.cohort import LABEL_NAMES, label_matrix, label_sizes, members, split_size, taught
from wardflow.ecg.results import SignalsSummary
from wardflow.ecg.signals import write_index
from wardflow.ecg.sources.ingest import RECORDS
from wardflow.waveforms.channels import LEADS


def build_signals(labelled: Path, contract: EcgContract, out: Path) -> None:
    """The signal store of the cohort in `labelled`, and a summary of it."""
    records = pd.read_parquet(labelled / RECORDS)
    cohort, kept = members(records), taught(records).astype({"offset": int, "samples": int})
    chosen = read_json(labelled / LABEL_NAMES)
    names, finding_names = chosen["names"], chosen["findings"]
    labels, findings = (
        label_matrix(kept["labels"].tolist(), names),
        label_matrix(kept["findings"].tolist(), finding_names),
    )
    write_index(out, kept, names, labels, contract.model_dump(mode="json"), finding_names, findings)
    patients, splits = cohort["patient_id"].factorize()[0], cohort["split"].to_numpy()
    summary: SignalsSummary = {
        "records": len(cohort),
        "splits": {split: split_size(patients[splits == split]) for split in SPLITS},
        "labels": label_sizes(cohort, names),
        "leads": _missingness(masked_samples(cohort)),
    }
    write_summary(out, summary)


def _missingness(counts: NDArray[np.int64]) -> dict[str, dict[str, float]] | None:
    """For each lead, the mean share of an ECG's samples under each reason."""
    if len(counts) < MIN_PATIENTS:
        return None
    shares = (counts / counts.sum(axis=2, keepdims=True)).mean(axis=0)
    return {
        lead: {reason.text: round(float(row[reason]), 6) for reason in Reason}
        for lead, row in zip(LEADS, shares, strict=True)
    }
