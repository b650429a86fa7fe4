"""What `wardflow check` says of the ICU source and of each model's labels, from the folders of their steps."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from wardflow.core.branch import DryRun
from wardflow.core.check_report import CheckReport, CheckTable
from wardflow.core.files import read_json
from wardflow.core.privacy import MIN_PATIENTS
from wardflow.core.spreadsheet import write_csv
from wardflow.core.summary import read_summary
from wardflow.icu.config import Icu
from wardflow.icu.data.facts import MASKED_AS, Facts, likely_unit
from wardflow.icu.data.rule_parts import rule_parts
from wardflow.icu.data.spec import variables_of, withheld
from wardflow.icu.outcomes.task import IcuTask
from wardflow.icu.report.as_read import has_labels, has_stays
from wardflow.icu.results.data import THE_LABEL, IcuIngest
from wardflow.icu.sources import tables
from wardflow.icu.sources.catalog import format_of
from wardflow.icu.sources.exports.meaning import remedies
from wardflow.icu.sources.set_aside import FILES, read_set_aside
from wardflow.icu.sources.variables import OR

UNMAPPED = "unmapped-codes.csv"
_MOST_CODES_SHOWN = 30
_MOST_SITES_SHOWN = 8


def describe_source(tried: DryRun[Icu]) -> CheckReport:
    ingest_folder, validated = tried.outputs["ingest"], tried.outputs["validate"]
    listed = read_json(ingest_folder / FILES)
    facts = Facts.read(ingest_folder, validated, tables.read_stays(validated)) if has_stays(tried) else None
    unmapped = listed.get("unmapped", [])
    could_be = {} if format_of(tried.config.source).knows_every_code else listed.get("could_be", {})
    found = [
        *_accounts(listed["accounts"]),
        _unmapped(unmapped, could_be, tried.quarantine),
        _units(facts, listed.get("unknown_units", [])),
        CheckTable(
            "words that are not known",
            ["Role", "Word", "Rows left out"],
            sorted(listed.get("unknown_words", []), key=lambda row: -row[2])[:_MOST_CODES_SHOWN],
        ),
        *([_variables(facts, validated), _derived(facts, tried.config)] if facts else []),
        _not_used(facts, ingest_folder),
    ]
    remark = (
        f"icu: add the codes you want to icu.variables. All {len(unmapped):,} are in "
        f"data/quarantine/icu/{UNMAPPED}. Once a variable lists codes, it reads only those."
    )
    if not tried.config.variables:
        remark += " Once icu.variables names a variable, only those that it names are read."
    advice = [f"icu: {line}" for line in remedies(listed["accounts"])]
    return CheckReport(found, [*([remark] if unmapped else []), *advice])


def describe_labels(tried: DryRun[Icu]) -> CheckReport:
    if not has_labels(tried):
        return CheckReport()
    stays, model = tables.read_stays(tried.outputs["labels"]), tried.quarantine.name
    left_out = [(int(n), str(reason)) for reason, n in stays["unknown_reason"].value_counts().items()]
    facts, hidden = (
        Facts.read(tried.outputs["ingest"], tried.outputs["validate"], stays),
        withheld(tried.config),
    )
    read = [variable.name for variable in variables_of(tried.config)]
    defining: list[list[Any]] = [
        [name, part["never_measured"], "no" if name in hidden or name not in read else "yes"]
        for name, part in rule_parts(facts, tried.config).items()
        if THE_LABEL in part["part_of"]
    ]
    found = [
        CheckTable("what defines the label", ["Variable", "Stays with no value", "A feature"], defining),
        CheckTable(
            "read, but not features; see icu.task.permit",
            ["Variable", "Why"],
            list(hidden.items()),
        ),
        CheckTable("stays left out", ["Count", "Why"], left_out),
    ]
    label = stays["label"]
    cases = f"{int(label.sum()):,}" if label.sum() >= MIN_PATIENTS else f"fewer than {MIN_PATIENTS}"
    remark = f"{model}: {len(label):,} stays can be read, {label.count():,} have a label, and {cases} have the outcome."
    predicts = format_of(tried.config.source).outcome(tried.config).words
    return CheckReport(found, [f"{model}'s outcome: {predicts}.", remark])


def _accounts(accounts: Mapping[str, Any]) -> list[CheckTable]:
    totals = [
        [name, own["read"], own["used"], sum(own["left_out"].values())] for name, own in accounts.items()
    ]
    reasons: list[list[Any]] = [
        [name, count, reason]
        for name, own in accounts.items()
        for reason, count in Counter(own["left_out"]).most_common()
    ]
    return [
        CheckTable("rows", ["Table", "Read", "Used", "Left out"], totals),
        CheckTable("rows left out", ["Table", "Rows", "Because the row"], reasons),
    ]


def _unmapped(codes: list[list[Any]], could_be: Mapping[str, str], quarantine: Path) -> CheckTable:
    rows: list[list[Any]] = [
        [code.replace(OR, " or "), count, text, could_be.get(code)] for code, count, text in codes
    ]
    header = ["Code", "Rows", "Description", "Could be"]
    write_csv(pd.DataFrame(rows, columns=header), quarantine / UNMAPPED)
    shown = rows[:_MOST_CODES_SHOWN] + [row for row in rows[_MOST_CODES_SHOWN:] if row[3]][:_MOST_CODES_SHOWN]
    return CheckTable(
        "codes that are not mapped",
        header,
        [[code[:50], n, text[:50], like] for code, n, text, like in shown],
    )


def _units(facts: Facts | None, unknown: list[list[Any]]) -> CheckTable:
    rows: list[list[Any]] = []
    for name, unit, count in unknown:
        key = json.dumps(unit, ensure_ascii=False)
        remedy = f"spellings: {{{key}: UNIT}}, or factors: {{{key}: NUMBER}}"
        rows.append([name, count, f"{unit!r} cannot be converted", remedy])
    for name, counts in facts.counts.iterrows() if facts else ():
        if unit := likely_unit(counts):
            # A format with variables of its own has no such setting.
            remedy = (
                "" if facts and facts.dropped is None else "units: {CODE: UNIT}, if all of a code's rows are"
            )
            rows.append(
                [
                    name,
                    int(counts[tables.IMPLAUSIBLE]),
                    f"looks like {unit}; masked, not converted",
                    remedy or None,
                ]
            )
    return CheckTable(
        "doubtful units", ["Variable", "Values", "Doubt", "Under the variable in icu.variables, set"], rows
    )


def _derived(facts: Facts, config: Icu) -> CheckTable:
    rows: list[list[Any]] = [
        [whole, name, part["never_measured"]]
        for name, part in rule_parts(facts, config.model_copy(update={"task": IcuTask()})).items()
        for whole in part["part_of"]
    ]
    return CheckTable("parts of derived variables", ["Variable", "Part", "Stays with no value"], sorted(rows))


def _variables(facts: Facts, validated: Path) -> CheckTable:
    stays, counts = facts.stays, facts.counts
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
    return CheckTable("values, and the share of stays that have one", header, rows)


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


def _not_used(facts: Facts | None, ingest_folder: Path) -> CheckTable:
    summary = read_summary(ingest_folder, IcuIngest)
    rows: list[list[Any]] = [
        ["files", summary["ignored"], "holds none of the tables"],
        ["files", summary["copies"], "is a copy of another"],
    ]
    reasons = Counter(entry.reason for entry in read_set_aside(ingest_folder))
    rows += [["stays set aside", count, reason] for reason, count in reasons.most_common()]
    if facts:
        rows += [["values masked", int(n), reason] for reason, n in facts.counts[MASKED_AS].sum().items()]
    return CheckTable("what would not be used", ["What", "Count", "Why"], [row for row in rows if row[1]])
