"""Which usable ECGs are learnt from and with which labels, and the signal store that holds them."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wardflow.config.split import Split
from wardflow.core.files import read_json
from wardflow.core.privacy import MIN_PATIENTS, shown
from wardflow.core.splits import SPLITS, assign_splits
from wardflow.core.summary import write_summary
from wardflow.ecg.config import EcgContract
from wardflow.ecg.data.measure import masked_samples
from wardflow.ecg.leads import Reason
from wardflow.ecg.results import SignalsSummary, SplitSize
from wardflow.ecg.signals import shard_file, write_index
from wardflow.waveforms.channels import LEADS
from wardflow.waveforms.links import share

UNLABELLED = "the labels are unknown"
COPY = "the samples are a copy of another record's"


def select(records: pd.DataFrame, split: Split) -> pd.DataFrame:
    """Add each record's `split`, and `left_out`: why a sound record is not in the labelled cohort.

    A training ECG that has findings but no labels is `findings_only`: the predictor's network learns from it.
    """
    patients = records["patient_id"].dropna()
    hashed = pd.Series(assign_splits(patients.tolist(), split), index=patients.index, dtype="str")
    records = records.assign(split=records["split"].astype("str").fillna(hashed))
    left_out = pd.Series(index=records.index, dtype="str")
    left_out[records["problem"].isna() & records["labels"].isna()] = records["unlabelled"].fillna(UNLABELLED)
    # Of two copies the training one stays, so that no test patient's data decide what is fitted.
    teaches = records["problem"].isna() & records["findings"].notna() & (records["split"] == "train")
    usable = records[records["problem"].isna() & left_out.isna() | teaches]
    ranked = usable.assign(rank=usable["split"].map(SPLITS.index)).sort_values(["rank", "record_id"])
    left_out[ranked.index[ranked.duplicated("content")]] = COPY
    return records.assign(left_out=left_out, findings_only=teaches & left_out.notna() & (left_out != COPY))


def members(records: pd.DataFrame) -> pd.DataFrame:
    return records[records["problem"].isna() & records["left_out"].isna()]


def stored(records: pd.DataFrame) -> pd.DataFrame:
    """The members, and the training ECGs that have findings only."""
    return records[records.index.isin(members(records).index) | records["findings_only"]]


def choose_findings(records: pd.DataFrame, min_cases: int) -> list[str]:
    described = stored(records).dropna(subset="findings")
    return choose_labels(described.assign(labels=described["findings"]), min_cases)[0]


def choose_labels(cohort: pd.DataFrame, min_cases: int) -> tuple[list[str], int]:
    """The labels that training ECGs have enough cases of, whatever their letter case; and how many have not."""
    training = cohort.loc[cohort["split"] == "train", "labels"]
    cases = Counter(key for labels in training for key in {label.casefold() for label in labels})
    spellings = sorted({label for labels in training for label in labels}, reverse=True)
    spelled = {label.casefold(): label for label in spellings}
    names = [spelled[key] for key in sorted(cases) if min_cases <= cases[key] <= len(training) - min_cases]
    return names, len(cases) - len(names)


def build_signals(validated: Path, contract: EcgContract, out: Path) -> None:
    """The signal store of the validated cohort, and a summary of it."""
    records = pd.read_parquet(validated / "records.parquet")
    cohort, kept = members(records), stored(records).astype({"offset": int, "samples": int})
    chosen = read_json(validated / "labels.json")
    names, finding_names = chosen["names"], chosen["findings"]
    labels, findings = (
        _matrix(kept["labels"].tolist(), names),
        _matrix(kept["findings"].tolist(), finding_names),
    )
    for shard in kept["shard"].unique():
        share(shard_file(validated, shard), shard_file(out, shard))
    write_index(out, kept, names, labels, contract.model_dump(mode="json"), finding_names, findings)
    patients, splits = cohort["patient_id"].factorize()[0], cohort["split"].to_numpy()
    summary: SignalsSummary = {
        "records": len(cohort),
        "splits": {split: _size(patients[splits == split]) for split in SPLITS},
        "labels": label_sizes(cohort, names),
        "leads": _missingness(masked_samples(cohort)),
    }
    write_summary(out, summary)


def label_sizes(cohort: pd.DataFrame, names: Sequence[str]) -> dict[str, dict[str, int | None]]:
    """The ECGs with each label in each split; None where they are of too few patients to show."""
    patients = cohort["patient_id"].factorize()[0]
    within = {split: (cohort["split"] == split).to_numpy() for split in SPLITS}
    return {
        name: {split: _size(patients[rows & column])["records"] for split, rows in within.items()}
        for name, column in zip(names, _matrix(cohort["labels"].tolist(), names).T, strict=True)
    }


def _matrix(rows: Sequence[Sequence[str] | None], names: Sequence[str]) -> NDArray[np.bool_]:
    column = {name.casefold(): position for position, name in enumerate(names)}
    matrix = np.zeros((len(rows), len(names)), dtype=bool)
    for row, labels in enumerate(rows):
        for label in () if labels is None else labels:
            if label.casefold() in column:
                matrix[row, column[label.casefold()]] = True
    return matrix


def _size(patients: NDArray[np.intp]) -> SplitSize:
    count = shown(len(np.unique(patients)))
    return {"patients": count, "records": None if count is None else len(patients)}


def _missingness(counts: NDArray[np.int64]) -> dict[str, dict[str, float]] | None:
    """For each lead, the mean share of an ECG's samples under each reason."""
    if len(counts) < MIN_PATIENTS:
        return None
    shares = (counts / counts.sum(axis=2, keepdims=True)).mean(axis=0)
    return {
        lead: {reason.text: round(float(row[reason]), 6) for reason in Reason}
        for lead, row in zip(LEADS, shares, strict=True)
    }
