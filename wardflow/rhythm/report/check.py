"""A dry run over the rhythm source: what is read, how windows are labelled, and what would be set aside."""

from pathlib import Path
from typing import cast

from wardflow.core.check_report import CheckReport, CheckTable
from wardflow.core.errors import DataRefused
from wardflow.core.manifest import Source
from wardflow.core.privacy import MIN_PATIENTS
from wardflow.core.store import Store
from wardflow.core.validation import SET_ASIDE
from wardflow.core.workspace import Workspace
from wardflow.rhythm.config import Rhythm
from wardflow.rhythm.data.validate import judge, rhythm_counts, survey
from wardflow.rhythm.sources.ingest import ingest


def check(workspace: Workspace) -> CheckReport:
    """Ingest and validate in a scratch folder. Only the private list of what was set aside remains."""
    params, forgotten = workspace.params(), workspace.forgotten()
    config, lists = cast(Rhythm, params.model("rhythm")), workspace.quarantine / "rhythm-check"
    source, refusal = Source.scan(workspace.source_path("rhythm")).without(forgotten), None
    with workspace.scratch() as work:
        store = Store(work / "store")
        ingest(source, config.source, work / "ingest", store, forgotten)
        records, windows = survey(
            work / "ingest", store, config.windows, config.labels.rapid_bpm, params.split
        )
        try:
            judge(records, windows, config.contract, work / "validate", lists)
        except DataRefused as error:
            refusal = str(error)
    problems, gated = records["problem"].value_counts(), windows["gated"].value_counts()
    fates = [("Found", len(records)), *((f"Set aside: {why}", int(n)) for why, n in problems.items())]
    rhythms = [
        (row["rhythm"], row["patients"] or f"under {MIN_PATIENTS}", row["windows"])
        for row in rhythm_counts(windows)
    ]
    return CheckReport(
        [
            CheckTable("Records", ["", "Records"], fates),
            CheckTable("Rhythms", ["Rhythm", "Patients", "Windows"], rhythms),
            CheckTable(
                "Gated windows", ["Reason", "Windows"], [(str(why), int(n)) for why, n in gated.items()]
            ),
        ],
        [f"What was set aside is listed in {Path(*lists.parts[-3:]) / SET_ASIDE}."] if len(problems) else [],
        refusal,
    )
