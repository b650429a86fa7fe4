"""What `wardflow check` shows of a rhythm archive, and of each model's labels."""

from pathlib import Path

import pandas as pd

from wardflow.core.branch import DryRun
from wardflow.core.check_report import CheckReport, CheckTable
from wardflow.core.privacy import MIN_PATIENTS
from wardflow.core.validation import SET_ASIDE
from wardflow.rhythm.config import Rhythm
from wardflow.rhythm.data.validate import WINDOWS
from wardflow.rhythm.outcomes.cohort import rhythm_counts
from wardflow.rhythm.sources.strips import RECORDS


def describe_source(tried: DryRun[Rhythm]) -> CheckReport:
    records, windows = (pd.read_parquet(tried.outputs["validate"] / name) for name in (RECORDS, WINDOWS))
    problems, gated = records["problem"].value_counts(), windows["gated"].value_counts()
    fates = [("Found", len(records)), *((f"Set aside: {why}", int(n)) for why, n in problems.items())]
    listed = Path(*tried.quarantine.parts[-3:]) / SET_ASIDE
    return CheckReport(
        [
            CheckTable("Records", ["", "Records"], fates),
            CheckTable(
                "Gated windows", ["Reason", "Windows"], [(str(why), int(n)) for why, n in gated.items()]
            ),
        ],
        [f"What was set aside is listed in {listed}."] if len(problems) else [],
    )


def describe_labels(tried: DryRun[Rhythm]) -> CheckReport:
    rhythms = [
        (row["rhythm"], row["patients"] or f"under {MIN_PATIENTS}", row["windows"])
        for row in rhythm_counts(pd.read_parquet(tried.outputs["labels"] / WINDOWS))
    ]
    return CheckReport([CheckTable("Rhythms", ["Rhythm", "Patients", "Windows"], rhythms)])
