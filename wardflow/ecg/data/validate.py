"""The ECG contract as Great Expectations rules, and the decision to go on or to refuse."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wardflow.config.split import Split
from wardflow.core.files import write_json
from wardflow.core.splits import SPLITS
from wardflow.core.spreadsheet import write_csv
from wardflow.core.store import Store
from wardflow.core.summary import write_summary
from wardflow.core.validation import Check, Validator, conclude
from wardflow.ecg.config import EcgContract
from wardflow.ecg.data.cohort import choose_findings, choose_labels, members, select
from wardflow.ecg.data.measure import masked_samples, measure
from wardflow.ecg.leads import Reason
from wardflow.ecg.results import EcgValidation
from wardflow.ecg.signals import RECORD_COLUMNS
from wardflow.waveforms.channels import LEADS

LEFT_OUT = "left-out.csv"

_LEAD_RULES = {
    Reason.LEAD_ABSENT: ("All 12 leads are stored or derivable", "Absent leads are masked."),
    Reason.NOT_MEASURED: ("No lead has a long gap", "Gaps are masked."),
    Reason.IMPLAUSIBLE: ("Every sample is plausible", "Implausible samples are masked."),
    Reason.FLAT: ("No lead is flat", "An electrode may have been off. Flat spans are masked."),
    Reason.CLIPPED: ("No lead is clipped", "The amplifier's range was exceeded. Clipped samples are masked."),
}

Rules = dict[str, tuple[Any, str]]
"""By name: the expectation, and the advice for when it fails."""


def validate(
    ingested: Path,
    out: Path,
    quarantine: Path,
    store: Store,
    *,
    contract: EcgContract,
    split: Split,
    min_cases: int,
) -> None:
    """Write each record's samples, measures and fate to `out`, or raise DataRefused."""
    judge(select(measure(ingested, contract, out, store), split), out, quarantine, contract, min_cases)


def judge(records: pd.DataFrame, out: Path, quarantine: Path, contract: EcgContract, min_cases: int) -> None:
    """Apply the contract to measured records."""
    names, rare = choose_labels(members(records), min_cases)
    usable = records[records["problem"].isna()]
    counts = masked_samples(usable)
    masked = pd.DataFrame(counts.sum(axis=1), usable.index, [reason.text for reason in Reason])
    measures = records.join(masked).assign(
        coverage=masked[Reason.OBSERVED.text] / (usable["samples"] * len(LEADS)),
        splits_of_patient=records.groupby("patient_id")["split"].transform("nunique"),
    )
    checks = [*run_rules(measures, contract), _enough_labels(names, min_cases)]
    left_out = records.dropna(subset="left_out")
    write_csv(left_out[["record_id", "file", "left_out"]], quarantine / LEFT_OUT)
    set_aside = records.dropna(subset="problem").rename(columns={"problem": "reason"})
    shared = conclude(
        quarantine,
        unit="ECGs",
        total=len(records),
        set_aside=set_aside[["record_id", "file", "reason", "detail"]],
        max_set_aside=contract.max_set_aside,
        checks=checks,
        masked={f"{why} (samples)": int(n) for why, n in masked.iloc[:, 1:].sum().items() if n},
    )
    summary: EcgValidation = {
        **shared,
        "left_out": left_out["left_out"].value_counts().sort_index().to_dict(),
        "coverage": lead_coverage(counts),
        "rare_labels": rare,
        "derived_leads": int(usable["derived_leads"].sum()),
        "bridged_gaps": int(usable["bridged_gaps"].sum()),
    }
    write_summary(out, summary)
    records.to_parquet(out / "records.parquet", index=False)
    write_json(out / "labels.json", {"names": names, "findings": choose_findings(records, min_cases)})


def lead_coverage(counts: NDArray[np.int64]) -> dict[str, float]:
    """For each lead, the share of usable ECGs in which any of it is observed."""
    shares = (counts[:, :, Reason.OBSERVED] > 0).sum(axis=0) / max(len(counts), 1)
    return dict(zip(LEADS, shares.round(6).tolist(), strict=True))


def run_rules(measures: pd.DataFrame, contract: EcgContract) -> list[Check]:
    """A broken rule of the archive or the cohort stops the run. One of a record sets it aside or masks it."""
    validator = Validator()
    measures = measures.drop(columns=["labels", "findings", "masked"])
    groups = (
        (measures, _archive_rules(), True),
        (measures, _record_rules(contract), False),
        (members(measures), _cohort_rules(contract), True),
    )
    return [
        replace(check, advice=rules[check.name][1])
        for frame, rules, blocking in groups
        for check in validator.check(
            frame, {name: rule for name, (rule, _) in rules.items()}, blocking=blocking
        )
    ]


def _archive_rules() -> Rules:
    from great_expectations import expectations as gxe

    return {
        "Records have the standard columns": (
            gxe.ExpectTableColumnsToMatchSet(column_set=list(RECORD_COLUMNS), exact_match=False),
            "Run the ingest stage again.",
        ),
        "Record ids are unique": (
            gxe.ExpectColumnValuesToBeUnique(column="record_id"),
            "Keep one file for each record.",
        ),
        "No patient is in two splits": (
            gxe.ExpectColumnValuesToBeBetween(column="splits_of_patient", max_value=1),
            "The table's folds divide a patient's ECGs. Mend it, or set ecg.labels.published_folds to false.",
        ),
    }


def _record_rules(contract: EcgContract) -> Rules:
    from great_expectations import expectations as gxe

    def between(column: str, low: float | None, high: float | None = None) -> Any:
        return gxe.ExpectColumnValuesToBeBetween(column=column, min_value=low, max_value=high)

    def true(column: str) -> Any:
        return gxe.ExpectColumnValuesToBeInSet(column=column, value_set=[True])

    low, high = contract.min_amplitude_mv, contract.max_amplitude_mv
    aside = "Such ECGs are set aside."
    return {
        "The record can be read": (true("read"), aside),
        "Units are known units of voltage": (true("known_units"), aside),
        f"The amplitude is {low:g} to {high:g} mV": (
            between("amplitude_mv", low, high),
            f"Check the gain and the unit in the headers. {aside}",
        ),
        f"The recording lasts {contract.min_duration_s:g} s or more": (
            between("duration_s", contract.min_duration_s),
            aside,
        ),
        f"{contract.min_leads} or more leads are usable": (
            between("usable_leads", contract.min_leads),
            aside,
        ),
        **{name: (between(reason.text, None, 0), advice) for reason, (name, advice) in _LEAD_RULES.items()},
    }


def _cohort_rules(contract: EcgContract) -> Rules:
    from great_expectations import expectations as gxe

    return {
        f"{contract.min_records:,} or more ECGs are usable and labelled": (
            gxe.ExpectTableRowCountToBeBetween(min_value=contract.min_records),
            f"Check that the export is complete and the labels match it: see {LEFT_OUT} in the quarantine folder. "
            "The floor is ecg.contract.min_records.",
        ),
        "Training, validation and test each have patients": (
            gxe.ExpectColumnDistinctValuesToContainSet(column="split", value_set=list(SPLITS)),
            "Add patients, or check the table's patient and fold columns.",
        ),
        f"{contract.min_coverage:.0%} or more of the samples are observed": (
            gxe.ExpectColumnMeanToBeBetween(column="coverage", min_value=contract.min_coverage),
            "Check the leads' names. For an archive of few leads, lower ecg.contract.min_coverage.",
        ),
    }


def _enough_labels(names: list[str], min_cases: int) -> Check:
    return Check(
        f"Some label has {min_cases} training ECGs with it and {min_cases} without",
        passed=bool(names),
        advice="An empty cell is unknown: write 0 for an ECG that does not have the label.",
    )
