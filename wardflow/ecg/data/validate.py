"""The ECG contract as Great Expectations rules, and the decision to go on or to refuse. No label enters here."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wardflow.core.store import Store
from wardflow.core.summary import write_summary
from wardflow.core.validation import Check, Validator, conclude
from wardflow.ecg.config import EcgContract
from wardflow.ecg.data.measure import masked_samples, measure
from wardflow.ecg.leads import Reason
from wardflow.ecg.results import EcgValidation
from wardflow.ecg.signals import RECORD_COLUMNS
from wardflow.ecg.sources.ingest import RECORDS
from wardflow.waveforms.channels import LEADS

_LEAD_RULES = {
    Reason.LEAD_ABSENT: ("All 12 leads are stored or derivable", "Absent leads are masked."),
    Reason.NOT_MEASURED: ("No lead has a long gap", "Gaps are masked."),
    Reason.IMPLAUSIBLE: ("Every sample is plausible", "Implausible samples are masked."),
    Reason.FLAT: ("No lead is flat", "An electrode may have been off. Flat spans are masked."),
    Reason.CLIPPED: ("No lead is clipped", "The amplifier's range was exceeded. Clipped samples are masked."),
}

Rules = dict[str, tuple[Any, str]]
"""By name: the expectation, and the advice for when it fails."""


def validate(ingested: Path, out: Path, quarantine: Path, store: Store, contract: EcgContract) -> None:
    """Write each record's samples and measures to `out`, and then the summary, or raise DataRefused."""
    records = measure(ingested, contract, out, store)
    records.to_parquet(out / RECORDS, index=False)
    usable = records[records["problem"].isna()]
    counts = masked_samples(usable)
    masked = pd.DataFrame(counts.sum(axis=1), usable.index, [reason.text for reason in Reason])
    set_aside = records.dropna(subset="problem").rename(columns={"problem": "reason"})
    shared = conclude(
        quarantine,
        unit="ECGs",
        total=len(records),
        set_aside=set_aside[["record_id", "file", "reason", "detail"]],
        max_set_aside=contract.max_set_aside,
        checks=_checks(records.join(masked), contract),
        masked={f"{why} (samples)": int(n) for why, n in masked.iloc[:, 1:].sum().items() if n},
    )
    summary: EcgValidation = {
        **shared,
        "coverage": lead_coverage(counts),
        "derived_leads": int(usable["derived_leads"].sum()),
        "bridged_gaps": int(usable["bridged_gaps"].sum()),
    }
    write_summary(out, summary)


def lead_coverage(counts: NDArray[np.int64]) -> dict[str, float]:
    """For each lead, the share of usable ECGs in which any of it is observed."""
    shares = (counts[:, :, Reason.OBSERVED] > 0).sum(axis=0) / max(len(counts), 1)
    return dict(zip(LEADS, shares.round(6).tolist(), strict=True))


def _checks(measures: pd.DataFrame, contract: EcgContract) -> list[Check]:
    """A broken rule of the archive stops the run. One of a record sets it aside or masks it."""
    validator = Validator()
    measures = measures.drop(columns=["labels", "findings", "masked"], errors="ignore")
    groups = (
        (measures, _archive_rules(), True),
        (measures, _record_rules(contract), False),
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
            gxe.ExpectTableColumnsToMatchSet(
                column_set=[name for name in RECORD_COLUMNS if name != "split"], exact_match=False
            ),
            "Run the ingest stage again.",
        ),
        "Record ids are unique": (
            gxe.ExpectColumnValuesToBeUnique(column="record_id"),
            "Keep one file for each record.",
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
