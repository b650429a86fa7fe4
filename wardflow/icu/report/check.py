"""The dry run over the ICU source: the stages up to validation, in a scratch folder."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, cast

import pandas as pd

from wardflow.core.check_report import CheckReport, CheckTable
from wardflow.core.errors import DataRefused
from wardflow.core.files import digest, read_json
from wardflow.core.privacy import MIN_PATIENTS
from wardflow.core.spreadsheet import write_csv
from wardflow.core.store import Store
from wardflow.core.workspace import Workspace
from wardflow.icu.config import Icu, IcuData
from wardflow.icu.data.rules import MASKED_AS, likely_unit
from wardflow.icu.data.spec import grid_spec, withheld
from wardflow.icu.data.validate import Findings, decide, examine
from wardflow.icu.scoring.absent import require_known_absences
from wardflow.icu.sources import steps, tables
from wardflow.icu.sources.exports.layout import Layout
from wardflow.icu.sources.exports.parts import ingest_parts, take_in
from wardflow.icu.sources.stay_files.shards import FILES, read_patients
from wardflow.icu.sources.variables import OR, similar_variable

UNMAPPED = "unmapped-codes.csv"
_MOST_CODES_SHOWN = 30
_MOST_CODES_MATCHED = 2000
_MOST_SITES_SHOWN = 8


def check(workspace: Workspace) -> CheckReport:
    config, quarantine = cast(Icu, workspace.params().model("icu")), workspace.quarantine / "icu"
    grid_spec(config)  # a wrong setting should not wait for the data
    require_known_absences(config)
    with workspace.scratch() as work:
        ingested, validated = work / "ingest", work / "validate"
        ingested.mkdir()
        refusals = list(_ingest(workspace, config, work, ingested))
        findings = examine(ingested, config, validated, quarantine, Store(work / "store"))
        try:
            decide(findings, config, validated, quarantine)
        except DataRefused as error:
            refusals.append(str(error))
        listed, summary = read_json(ingested / FILES), read_json(ingested / "summary.json")
        found = [
            _unmapped(listed.get("unmapped", []), quarantine),
            _units(findings, listed.get("unknown_units", [])),
            *_variables(findings, config, validated),
            _not_used(findings, summary),
        ]
    remarks = list(_remarks(findings, config, len(listed.get("unmapped", []))))
    return CheckReport(found, remarks, "\n".join(refusals) or None)


def _ingest(workspace: Workspace, config: IcuData, work: Path, out: Path) -> Iterator[str]:
    """Yields a refusal that does not keep the rest from being checked."""
    source, forgotten, ledger = config.source, workspace.forgotten(), steps.ledger_of(workspace)
    quarantine = workspace.quarantine / "icu"
    files, forgotten = steps.scan(
        source.path, source, forgotten, workspace.root, work / "snapshot", ledger=ledger
    )
    if steps.is_incremental(source):
        parts = take_in(ledger, files, Layout(source), forgotten, quarantine, trial=work)
        ingest_parts(parts, Layout(source), config, forgotten, out, whole=False)
        return
    steps.ingest_files(files, config, Store(work / "store"), out, forgotten, quarantine)
    try:
        ledger.begin(steps.origin(workspace, source), digest(dict(files.hashes)), source.max_lost_stays)
        ledger.check_loss(read_patients(out), source.max_lost_stays)
    except DataRefused as error:
        yield str(error)


def _unmapped(codes: list[list[Any]], quarantine: Path) -> CheckTable:
    rows: list[list[Any]] = [
        [
            code.replace(OR, " or "),
            count,
            text,
            similar_variable(text, code) if rank < _MOST_CODES_MATCHED else None,
        ]
        for rank, (code, count, text) in enumerate(codes)
    ]
    header = ["Code", "Rows", "Description", "Could be"]
    write_csv(pd.DataFrame(rows, columns=header), quarantine / UNMAPPED)
    shown = rows[:_MOST_CODES_SHOWN] + [row for row in rows[_MOST_CODES_SHOWN:] if row[3]][:_MOST_CODES_SHOWN]
    return CheckTable(
        "codes that are not mapped",
        header,
        [[code[:50], n, text[:50], like] for code, n, text, like in shown],
    )


def _units(findings: Findings, unknown: list[list[Any]]) -> CheckTable:
    rows: list[list[Any]] = [
        [name, count, f"{unit!r} cannot be converted; give it under `factors`"]
        for name, unit, count in unknown
    ]
    for name, counts in findings.facts.counts.iterrows() if findings.facts else ():
        if unit := likely_unit(counts):
            rows.append([name, int(counts[tables.IMPLAUSIBLE]), f"looks like {unit}; masked, not converted"])
    return CheckTable("doubtful units", ["Variable", "Values", "Doubt"], rows)


def _variables(findings: Findings, config: IcuData, validated: Path) -> Iterator[CheckTable]:
    if not findings.facts:
        return
    stays, counts = findings.facts.stays, findings.facts.counts
    patients = stays.groupby("site")["patient_id"].nunique()
    sites = (
        stays["site"]
        .value_counts()
        .loc[lambda sizes: patients[sizes.index] >= MIN_PATIENTS][:_MOST_SITES_SHOWN]
    )
    covered = _stays_with_a_value(validated, list(counts.index))
    rows: list[list[Any]] = [
        [
            str(name),
            int(row["usable"]),
            int(row[MASKED_AS].sum()),
            f"{row['stays'] / len(stays):.0%}",
            *(f"{covered[name][site] / size:.0%}" for site, size in sites.items()),
        ]
        for name, row in counts.iterrows()
    ]
    header = ["Variable", "Usable", "Masked", "Stays", *(f"Site {site}"[:24] for site in sites.index)]
    yield CheckTable("values, and the share of stays that have one", header, rows)
    yield CheckTable(
        "read, but not features; see icu.task.permit", ["Variable", "Why"], list(withheld(config).items())
    )


def _stays_with_a_value(validated: Path, names: list[str]) -> Mapping[Any, Mapping[Any, int]]:
    found: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for _, shard in tables.read_tables(validated):
        usable = shard.events["absent_reason"].is_null().to_numpy()
        variable = tables.positions(shard.events["variable"], names)[usable]
        pairs = pd.DataFrame({"variable": variable, "stay": shard.stay_of_event[usable]}).drop_duplicates()
        site = shard.stays["site"].to_pandas()
        for number, name in enumerate(names):
            is_static = name in shard.stays.column_names
            having = (
                shard.stays[name].is_valid().to_numpy()
                if is_static
                else pairs.loc[pairs["variable"] == number, "stay"]
            )
            for place, count in site[having].value_counts().items():
                found[name][place] += count
    return found


def _not_used(findings: Findings, summary: Mapping[str, Any]) -> CheckTable:
    rows: list[list[Any]] = [["rows", count, reason] for reason, count in summary.get("dropped", {}).items()]
    rows.append(["outcome rows", summary.get("unmatched_outcomes", 0), tables.NO_STAY])
    rows.append(["files", summary["ignored"], "holds none of the tables"])
    reasons = pd.Series([entry.reason for entry in findings.set_aside], dtype="str").value_counts()
    rows += [["stays set aside", int(count), reason] for reason, count in reasons.items()]
    if facts := findings.facts:
        rows += [
            ["values masked", int(count), reason] for reason, count in facts.counts[MASKED_AS].sum().items()
        ]
        rows += [
            ["stays left out", int(n), reason]
            for reason, n in facts.stays["unknown_reason"].value_counts().items()
        ]
    return CheckTable("what would not be used", ["What", "Count", "Why"], [row for row in rows if row[1]])


def _remarks(findings: Findings, config: IcuData, unmapped: int) -> Iterator[str]:
    if unmapped:
        yield f"icu: add the codes you want to icu.variables. All {unmapped:,} are in data/quarantine/icu/{UNMAPPED}."
    if findings.facts:
        label = findings.facts.stays["label"]
        cases = f"{int(label.sum()):,}" if label.sum() >= MIN_PATIENTS else f"fewer than {MIN_PATIENTS}"
        yield f"icu: {len(label):,} stays can be read, {label.count():,} have a label, and {cases} have the outcome."
