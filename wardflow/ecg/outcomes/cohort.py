"""Which usable ECGs one model learns from and with which labels, and the rules that they must meet."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wardflow.config.split import Split
from wardflow.core.files import write_json
from wardflow.core.privacy import shown
from wardflow.core.splits import SPLITS, place_records, require_both_sides
from wardflow.core.spreadsheet import write_csv
from wardflow.core.summary import write_summary
from wardflow.core.validation import Check, conclude
from wardflow.ecg.config import EcgContract, EcgLabels
from wardflow.ecg.data.measure import masked_samples
from wardflow.ecg.leads import Reason
from wardflow.ecg.outcomes.labelling import label_ingested
from wardflow.ecg.results import EcgCohort, SplitSize
from wardflow.ecg.sources.ingest import RECORDS
from wardflow.waveforms.channels import LEADS

LABEL_NAMES = "labels.json"
LEFT_OUT = "left-out.csv"

UNLABELLED = "the labels are unknown"
COPY = "the samples are a copy of another record's"


def write_cohort(
    ingested: Path,
    validated: Path,
    out: Path,
    quarantine: Path,
    *,
    format: str,
    labels: EcgLabels,
    contract: EcgContract,
    split: Split,
) -> None:
    """Write each record's labels and fate to `out`, and then the summary, or raise DataRefused."""
    measured = pd.read_parquet(validated / RECORDS)
    own = label_ingested(ingested, labels, format).set_index("file").loc[measured["file"]].reset_index()
    newly_set_aside = own["problem"].where(measured["problem"].isna()).astype("str")
    records = measured.assign(
        problem=measured["problem"].astype("str").fillna(newly_set_aside),
        **{name: own[name] for name in ("labels", "unlabelled", "split")},
    )
    if len(sound := records[records["problem"].isna()]):
        require_both_sides(sound, split.of("ecg"), "ecg")
    records = choose_cohort(records, split)
    names, rare = choose_labels(members(records), labels.min_cases)
    records.to_parquet(out / RECORDS, index=False)
    write_json(out / LABEL_NAMES, {"names": names, "findings": choose_findings(records, labels.min_cases)})
    left_out = records.dropna(subset="left_out")
    write_csv(left_out[["record_id", "file", "left_out"]], quarantine / LEFT_OUT)
    set_aside = records.dropna(subset="problem").rename(columns={"problem": "reason"})
    concluded = conclude(
        quarantine,
        unit="ECGs",
        total=len(records),
        set_aside=set_aside[["record_id", "file", "reason", "detail"]],
        max_set_aside=contract.max_set_aside,
        checks=_checks(records, names, contract, labels.min_cases),
        masked={},
    )
    summary: EcgCohort = {
        "set_aside": newly_set_aside.value_counts().sort_index().to_dict(),
        "left_out": left_out["left_out"].value_counts().sort_index().to_dict(),
        "rare_labels": rare,
        "checks": concluded["checks"],
    }
    write_summary(out, summary)


def choose_cohort(records: pd.DataFrame, split: Split) -> pd.DataFrame:
    """Add each record's `split`, and `left_out`: why a sound record is not in the labelled cohort.

    A training ECG that has findings but no labels is `findings_only`: the predictor's network learns from it.
    """
    split = split.of("ecg")
    placed = place_records(records.dropna(subset="patient_id"), split).reindex(records.index)
    # A split by date or site takes the place of published folds.
    folds = records["split"].astype("str").fillna(placed["split"]) if split.is_by_hash else placed["split"]
    records, left_out = records.assign(split=folds), placed["left_out"].where(records["problem"].isna())
    is_sound = records["problem"].isna() & left_out.isna()
    left_out[is_sound & records["labels"].isna()] = records["unlabelled"].fillna(UNLABELLED)
    # Of two copies the training one stays, so that no test patient's data decide what is fitted.
    teaches = is_sound & records["findings"].notna() & (records["split"] == "train")
    usable = records[records["problem"].isna() & left_out.isna() | teaches]
    ranked = usable.assign(rank=usable["split"].map(SPLITS.index)).sort_values(["rank", "record_id"])
    left_out[ranked.index[ranked.duplicated("content")]] = COPY
    return records.assign(left_out=left_out, findings_only=teaches & left_out.notna() & (left_out != COPY))


def members(records: pd.DataFrame) -> pd.DataFrame:
    return records[records["problem"].isna() & records["left_out"].isna()]


def taught(records: pd.DataFrame) -> pd.DataFrame:
    """The members, and the training ECGs that have findings only."""
    return records[records.index.isin(members(records).index) | records["findings_only"]]


def choose_findings(records: pd.DataFrame, min_cases: int) -> list[str]:
    described = taught(records).dropna(subset="findings")
    return choose_labels(described.assign(labels=described["findings"]), min_cases)[0]


def choose_labels(cohort: pd.DataFrame, min_cases: int) -> tuple[list[str], int]:
    """The labels that training ECGs have enough cases of, whatever their letter case; and how many have not."""
    training = cohort.loc[cohort["split"] == "train", "labels"]
    cases = Counter(key for labels in training for key in {label.casefold() for label in labels})
    spellings = sorted({label for labels in training for label in labels}, reverse=True)
    spelled = {label.casefold(): label for label in spellings}
    names = [spelled[key] for key in sorted(cases) if min_cases <= cases[key] <= len(training) - min_cases]
    return names, len(cases) - len(names)


def label_sizes(cohort: pd.DataFrame, names: Sequence[str]) -> dict[str, dict[str, int | None]]:
    """The ECGs with each label in each split; None where they are of too few patients to show."""
    patients = cohort["patient_id"].factorize()[0]
    within = {split: (cohort["split"] == split).to_numpy() for split in SPLITS}
    return {
        name: {split: split_size(patients[rows & column])["records"] for split, rows in within.items()}
        for name, column in zip(names, label_matrix(cohort["labels"].tolist(), names).T, strict=True)
    }


def label_matrix(rows: Sequence[Sequence[str] | None], names: Sequence[str]) -> NDArray[np.bool_]:
    column = {name.casefold(): position for position, name in enumerate(names)}
    matrix = np.zeros((len(rows), len(names)), dtype=bool)
    for row, labels in enumerate(rows):
        for label in () if labels is None else labels:
            if label.casefold() in column:
                matrix[row, column[label.casefold()]] = True
    return matrix


def split_size(patients: NDArray[np.intp]) -> SplitSize:
    count = shown(len(np.unique(patients)))
    return {"patients": count, "records": None if count is None else len(patients)}


def _checks(records: pd.DataFrame, names: list[str], contract: EcgContract, min_cases: int) -> list[Check]:
    cohort = members(records)
    splits_of_patient = records.groupby("patient_id")["split"].transform("nunique")
    divided = int((splits_of_patient > 1).sum())
    observed = masked_samples(cohort)[:, :, Reason.OBSERVED].sum(axis=1) / (cohort["samples"] * len(LEADS))
    return [
        Check(
            "No patient is in two splits",
            passed=not divided,
            rows=int(splits_of_patient.count()),
            unexpected=divided,
            advice="The table's folds divide a patient's ECGs. Mend it, or set ecg.labels.published_folds to false.",
        ),
        Check(
            f"{contract.min_records:,} or more ECGs are usable and labelled",
            passed=len(cohort) >= contract.min_records,
            rows=len(cohort),
            advice=f"Check that the export is complete and the labels match it: see {LEFT_OUT} in the quarantine "
            "folder. The floor is ecg.contract.min_records.",
        ),
        Check(
            "Training, validation and test each have patients",
            passed=set(SPLITS) <= set(cohort["split"]),
            rows=len(cohort),
            advice="Add patients, or check the table's patient and fold columns.",
        ),
        Check(
            f"{contract.min_coverage:.0%} or more of the samples are observed",
            passed=bool(observed.mean() >= contract.min_coverage),
            rows=len(cohort),
            advice="Check the leads' names. For an archive of few leads, lower ecg.contract.min_coverage.",
        ),
        Check(
            f"Some label has {min_cases} training ECGs with it and {min_cases} without",
            passed=bool(names),
            advice="An empty cell is unknown: write 0 for an ECG that does not have the label.",
        ),
    ]
