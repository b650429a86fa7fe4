"""Gate and label every window, divide the patients, and hold the archive to its contract."""

from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wardflow.config.split import Split
from wardflow.core.files import sha256
from wardflow.core.privacy import shown
from wardflow.core.splits import assign_splits
from wardflow.core.store import Store
from wardflow.core.summary import write_summary
from wardflow.core.validation import Check, Validator, conclude
from wardflow.rhythm.config import RhythmContract, WindowGates
from wardflow.rhythm.outcomes.labels import label_windows, shockable
from wardflow.rhythm.results import RhythmSize, RhythmValidation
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

_COLUMNS = ["start_s", "gated", "rhythm", "unreadable", "record_id", "patient_id", "site", "split"]


def survey(
    ingested: Path, store: Store, gates: WindowGates, rapid_bpm: float, split: Split
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Every record with its `problem` and `split`, and the windows of those that have no problem."""
    records = pd.read_parquet(ingested / RECORDS)
    nameless = records["patient_id"].isna()
    records["problem"] = records["problem"].where(
        records["problem"].notna() | ~nameless, f"{TABLE} names no patient for the record"
    )
    usable = records[records["problem"].isna()]
    records.loc[usable.index[usable.duplicated("content")], "problem"] = (
        "the signal is a copy of another record's"
    )
    # Choices are made by cross-validation among training patients, so validation patients are free to be tested.
    records["split"] = np.where(assign_splits(records["patient_id"], split) == "train", "train", "test")
    is_sound = records["problem"].isna()
    folders = store.cached_each(
        (
            [record["content"], record["rate_hz"], sha256(strip_folder(ingested, record) / EVENTS)],
            partial(_label, ingested, record, gates, rapid_bpm),
        )
        for record in compress(read_records(ingested), is_sound)
    )
    parts = [
        pd.read_parquet(labelled / WINDOWS).assign(**{name: fate[name] for name in _COLUMNS[4:]})
        for fate, labelled in zip(records[is_sound].to_dict("records"), folders, strict=True)
    ]
    windows = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=_COLUMNS)
    return records, windows.astype({"site": "str"}).assign(label=shockable(windows["rhythm"]))


def judge(
    records: pd.DataFrame, windows: pd.DataFrame, contract: RhythmContract, out: Path, quarantine: Path
) -> None:
    """Write the records, the windows and the summary to `out`, or raise DataRefused."""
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
    summary: RhythmValidation = {**shared, "windows": len(windows), "rhythms": rhythm_counts(windows)}
    write_summary(out, summary)
    records.loc[records["problem"].isna(), ["patient_id", "record_id", "split"]].to_parquet(
        out / RECORDS, index=False
    )
    windows.to_parquet(out / WINDOWS, index=False)


def rhythm_counts(windows: pd.DataFrame) -> list[RhythmSize]:
    """Patients and windows of each rhythm; None where the patients are too few to show."""
    sizes = windows.groupby("rhythm")["patient_id"].agg(["nunique", "size"])
    return [
        {"rhythm": rhythm, "patients": shown(patients), "windows": int(count) if shown(patients) else None}
        for rhythm, patients, count in sizes.itertuples()
    ]


def _label(
    ingested: Path, record: dict[str, Any], gates: WindowGates, rapid_bpm: float, folder: Path
) -> None:
    strip, events = read_strip(ingested, record), read_stored_events(ingested, record)
    label_windows(strip, events, gates, rapid_bpm).to_parquet(folder / WINDOWS, index=False)


def _checks(records: pd.DataFrame, windows: pd.DataFrame, contract: RhythmContract) -> list[Check]:
    from great_expectations import expectations as gxe

    validator, checks = Validator(), []

    def check(name: str, frame: pd.DataFrame, rule: Any, advice: str, blocking: bool = True) -> None:
        checks.append(replace(validator.check(frame, {name: rule}, blocking=blocking)[0], advice=advice))

    unique = gxe.ExpectColumnValuesToBeUnique(column="record_id")
    check("Record ids are unique", records[["record_id"]], unique, "Keep one header for each record.")
    usable = gxe.ExpectColumnValuesToBeNull(column="problem")
    check(
        "The record and its annotations are usable",
        records[["problem"]],
        usable,
        "Others are set aside.",
        False,
    )
    check(
        f"{1 - contract.max_gated:.0%} or more of the windows are valid, unclipped and not flat",
        windows[["gated"]],
        gxe.ExpectColumnValuesToBeNull(column="gated", mostly=1 - contract.max_gated),
        "Check rhythm.source.channel, and the gain and the unit in the headers.",
    )
    training = windows[(windows["split"] == "train") & windows["gated"].isna()]
    for label, kind in ((1, "shockable"), (0, "non-shockable")):
        check(
            f"Training patients have {contract.min_windows} or more {kind} windows",
            training.loc[training["label"] == label, ["label"]],
            gxe.ExpectTableRowCountToBeBetween(min_value=contract.min_windows),
            f"Add records whose annotations mark {kind} rhythms for 8 s or longer.",
        )
    check(
        "Some patients are held out for testing",
        windows.loc[windows["split"] == "test", ["split"]],
        gxe.ExpectTableRowCountToBeBetween(min_value=1),
        f"Add records. Records with the same name are one patient, unless a {TABLE} tells them apart.",
    )
    return checks
