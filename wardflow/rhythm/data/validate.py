"""Gate and annotate every window, and hold the archive to its contract. No model's settings enter here."""

from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import pandas as pd

from wardflow.core.files import sha256
from wardflow.core.store import Store
from wardflow.core.summary import write_summary
from wardflow.core.validation import Check, Validator, conclude
from wardflow.rhythm.config import RhythmContract, WindowGates
from wardflow.rhythm.outcomes.labels import WINDOW_COLUMNS, annotate_windows
from wardflow.rhythm.results import RhythmValidation
from wardflow.rhythm.sources.patients import TABLE
from wardflow.rhythm.sources.strips import (
    EVENTS,
    RECORDS,
    read_records,
    read_stored_events,
    read_strip,
    strip_folder,
)

WINDOWS = "windows.parquet"

_OF_RECORD = ["record_id", "patient_id", "site"]


def validate(
    ingested: Path, out: Path, quarantine: Path, store: Store, gates: WindowGates, contract: RhythmContract
) -> None:
    """Write the records and their windows to `out`, and then the summary, or raise DataRefused."""
    records, windows = read_windows(ingested, store, gates)
    records[[*_OF_RECORD, "problem"]].to_parquet(out / RECORDS, index=False)
    windows.to_parquet(out / WINDOWS, index=False)
    set_aside = records.dropna(subset="problem").rename(columns={"problem": "reason"})
    shared = conclude(
        quarantine,
        unit="records",
        total=len(records),
        set_aside=set_aside[["record_id", "file", "reason", "detail"]],
        max_set_aside=contract.max_set_aside,
        checks=_checks(records, windows, contract),
        masked={
            f"{why} (windows)": int(n) for why, n in windows["gated"].value_counts().sort_index().items()
        },
    )
    summary: RhythmValidation = {**shared, "windows": len(windows)}
    write_summary(out, summary)


def read_windows(ingested: Path, store: Store, gates: WindowGates) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Every record with its `problem`, and the annotated windows of those that have none."""
    records = pd.read_parquet(ingested / RECORDS)
    nameless = records["patient_id"].isna()
    records["problem"] = records["problem"].where(
        records["problem"].notna() | ~nameless, f"{TABLE} names no patient for the record"
    )
    usable = records[records["problem"].isna()]
    records.loc[usable.index[usable.duplicated("content")], "problem"] = (
        "the signal is a copy of another record's"
    )
    is_sound = records["problem"].isna()
    folders = store.cached_each(
        (
            [record["content"], record["rate_hz"], sha256(strip_folder(ingested, record) / EVENTS)],
            partial(_annotate, ingested, record, gates),
        )
        for record in compress(read_records(ingested), is_sound)
    )
    parts = [
        pd.read_parquet(annotated / WINDOWS).assign(**{name: record[name] for name in _OF_RECORD})
        for record, annotated in zip(records[is_sound].to_dict("records"), folders, strict=True)
    ]
    windows = (
        pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=[*WINDOW_COLUMNS, *_OF_RECORD])
    )
    return records, windows.astype({"site": "str", "rate_bpm": float})


def _annotate(ingested: Path, record: dict[str, Any], gates: WindowGates, folder: Path) -> None:
    strip, events = read_strip(ingested, record), read_stored_events(ingested, record)
    annotate_windows(strip, events, gates).to_parquet(folder / WINDOWS, index=False)


def _checks(records: pd.DataFrame, windows: pd.DataFrame, contract: RhythmContract) -> list[Check]:
    from great_expectations import expectations as gxe

    validator = Validator()

    def check(name: str, frame: pd.DataFrame, rule: Any, advice: str, blocking: bool = True) -> Check:
        return replace(validator.check(frame, {name: rule}, blocking=blocking)[0], advice=advice)

    return [
        check(
            "Record ids are unique",
            records[["record_id"]],
            gxe.ExpectColumnValuesToBeUnique(column="record_id"),
            "Keep one header for each record.",
        ),
        check(
            "The record and its annotations are usable",
            records[["problem"]],
            gxe.ExpectColumnValuesToBeNull(column="problem"),
            "Others are set aside.",
            blocking=False,
        ),
        check(
            f"{1 - contract.max_gated:.0%} or more of the windows are valid, unclipped and not flat",
            windows[["gated"]],
            gxe.ExpectColumnValuesToBeNull(column="gated", mostly=1 - contract.max_gated),
            "Check rhythm.source.channel, and the gain and the unit in the headers.",
        ),
    ]
