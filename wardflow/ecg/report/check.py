"""What `wardflow check` shows of an ECG archive, and of each model's labels."""

from pathlib import Path

import pandas as pd

from wardflow.core.branch import DryRun
from wardflow.core.check_report import CheckReport, CheckTable
from wardflow.core.files import read_json
from wardflow.core.privacy import MIN_PATIENTS
from wardflow.core.splits import SPLITS
from wardflow.core.summary import read_summary
from wardflow.ecg.config import Ecg
from wardflow.ecg.data.measure import masked_samples
from wardflow.ecg.data.validate import lead_coverage
from wardflow.ecg.outcomes.cohort import LABEL_NAMES, label_sizes, members
from wardflow.ecg.results import EcgIngest
from wardflow.ecg.sources.ingest import RECORDS


def describe_source(tried: DryRun[Ecg]) -> CheckReport:
    records = pd.read_parquet(tried.outputs["validate"] / RECORDS)
    usable = int(records["problem"].isna().sum())
    fates = [("Found", len(records)), *_counts("Set aside", records["problem"]), ("Usable", usable)]
    notes = read_summary(tried.outputs["ingest"], EcgIngest)["notes"]
    remarks = [f"{caption}: {count:,}." for caption, count in notes.items() if count]
    if usable < len(records):
        remarks.append(f"The ECGs that were set aside are listed in {_short(tried.quarantine)}.")
    return CheckReport([CheckTable("ECGs", ["", "ECGs"], fates), _leads(records)], remarks)


def describe_labels(tried: DryRun[Ecg]) -> CheckReport:
    folder = tried.outputs["labels"]
    if not (folder / RECORDS).exists():
        return CheckReport()
    is_usable = pd.read_parquet(tried.outputs["validate"] / RECORDS, columns=["problem"])["problem"].isna()
    records = pd.read_parquet(folder / RECORDS)[is_usable]
    cohort = members(records)
    fates = [
        ("Usable", len(records)),
        *_counts("Set aside", records["problem"]),
        *_counts("Left out", records["left_out"]),
        ("Usable and labelled", len(cohort)),
    ]
    names = read_json(folder / LABEL_NAMES)["names"]
    listed = f"The usable ECGs that are not in the cohort are listed in {_short(tried.quarantine)}."
    return CheckReport(
        [CheckTable("Cohort", ["", "ECGs"], fates), _labels(cohort, names)],
        [listed] if len(cohort) < len(records) else [],
    )


def _counts(verb: str, reasons: pd.Series) -> list[tuple[str, int]]:
    return [(f"{verb}: {reason}", int(count)) for reason, count in reasons.value_counts().items()]


def _short(quarantine: Path) -> Path:
    return Path(*quarantine.parts[-3:])


def _leads(records: pd.DataFrame) -> CheckTable:
    usable = records[records["problem"].isna()]
    shares = lead_coverage(masked_samples(usable)) if len(usable) else {}
    return CheckTable(
        "Leads", ["Lead", "ECGs that have it"], [(lead, f"{s:.1%}") for lead, s in shares.items()]
    )


def _labels(cohort: pd.DataFrame, names: list[str]) -> CheckTable:
    rows = [
        [name, *(sizes[split] or f"under {MIN_PATIENTS} patients" for split in SPLITS)]
        for name, sizes in label_sizes(cohort, names).items()
    ]
    return CheckTable("Labels that would be learnt", ["ECGs with the label", *SPLITS], rows)
