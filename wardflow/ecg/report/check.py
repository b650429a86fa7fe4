"""A dry run over the ECG source: what is read, what is labelled, and what would be set aside."""

from pathlib import Path
from typing import cast

import pandas as pd

from wardflow.core.check_report import CheckReport, CheckTable
from wardflow.core.errors import DataRefused
from wardflow.core.files import read_json
from wardflow.core.manifest import Source
from wardflow.core.privacy import MIN_PATIENTS
from wardflow.core.splits import SPLITS
from wardflow.core.store import Store
from wardflow.core.workspace import Workspace
from wardflow.ecg.config import Ecg, EcgData
from wardflow.ecg.data.cohort import choose_labels, label_sizes, members, select
from wardflow.ecg.data.measure import masked_samples, measure
from wardflow.ecg.data.validate import judge, lead_coverage
from wardflow.ecg.sources.ingest import ingest


def check(workspace: Workspace) -> CheckReport:
    """Ingest and validate in a scratch folder. Only the private lists of what was not kept remain."""
    params, forgotten = workspace.params(), workspace.forgotten()
    config, lists = cast(Ecg, params.model("ecg")), workspace.quarantine / "ecg-check"
    source = Source.scan(workspace.source_path("ecg")).without(forgotten)
    refusal = None
    with workspace.scratch() as work:
        ingested, validated, store = work / "ingest", work / "validate", Store(work / "store")
        validated.mkdir()
        ingest(source, config.source.format, config.labels, ingested, store, forgotten)
        notes = read_json(ingested / "summary.json")["notes"]
        records = select(measure(ingested, config.contract, validated, store), params.split)
        try:
            judge(records, validated, lists, config.contract, config.labels.min_cases)
        except DataRefused as error:
            refusal = str(error)
    remarks = [f"{caption}: {count:,}." for caption, count in notes.items() if count]
    if len(members(records)) < len(records):
        remarks.append(f"The ECGs that were not kept are listed in {Path(*lists.parts[-3:])}.")
    return CheckReport([_fates(records), _leads(records), _labels(records, config)], remarks, refusal)


def _fates(records: pd.DataFrame) -> CheckTable:
    rows: list[tuple[str, int]] = [("Found", len(records))]
    for verb, column in (("Set aside", "problem"), ("Left out", "left_out")):
        rows += [
            (f"{verb}: {reason}", int(count)) for reason, count in records[column].value_counts().items()
        ]
    return CheckTable("ECGs", ["", "ECGs"], [*rows, ("Usable and labelled", len(members(records)))])


def _leads(records: pd.DataFrame) -> CheckTable:
    usable = records[records["problem"].isna()]
    shares = lead_coverage(masked_samples(usable)) if len(usable) else {}
    return CheckTable(
        "Leads", ["Lead", "ECGs that have it"], [(lead, f"{s:.1%}") for lead, s in shares.items()]
    )


def _labels(records: pd.DataFrame, config: EcgData) -> CheckTable:
    cohort = members(records)
    names, _ = choose_labels(cohort, config.labels.min_cases)
    rows = [
        [name, *(sizes[split] or f"under {MIN_PATIENTS} patients" for split in SPLITS)]
        for name, sizes in label_sizes(cohort, names).items()
    ]
    return CheckTable("Labels that would be learnt", ["ECGs with the label", *SPLITS], rows)
