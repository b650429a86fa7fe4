"""What each of an export's own tables holds, from its column names and first rows."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from wardflow.config.decisions import left_open
from wardflow.core.progress import progress
from wardflow.icu.sources.exports.dispositions import STILL_THERE
from wardflow.icu.sources.exports.draft_roles import Headers, Roles, Unsure, onset_stem, share
from wardflow.icu.sources.mapping import TableMap, as_list
from wardflow.icu.sources.matching import holds_what_is_given
from wardflow.icu.sources.variables import CodeBook, Mapped
from wardflow.tabular.dates import read_dates
from wardflow.tabular.header import name_key

KNOWN_NAMES = {"stayid", "patientid", "subjectid", "personid", "encounterid", "mrn", "stay", "patient"}
EVENTS = {"columns": {"stay": "stay_id", "time": "time", "code": "code", "value": "value"}}
_EVENT_ROLES = ("stay", "patient", "time", "clock", "available", "updated", "status", "deleted", "key")
_LONG_ROLES = ("code", "description", "value", "text", "unit", "comparator", "specimen", "route", "negated")
_DIED_IN_HOSPITAL = "(in)?hospital(expireflag|death|mortality)|(died|death|expired)inhospital"
_DIED_EVER = "expireflag|deceased|dead"
_BLOOD = ["*blood*", "*serum*", "*plasma*"]
_TIME_UNITS = {
    "milliseconds": "ms|msec|millis|milliseconds?",
    "seconds": "s|secs?|seconds?",
    "minutes": "mins?|minutes?",
    "hours": "h|hrs?|hours?|iculos",
    "days": "days?",
}
_MOST_NAMES_SHOWN = 12

Table = dict[str, Any]


@dataclass
class _File:
    """A file, a sheet or a database's table."""

    name: str
    roles: Roles
    statics: list[str]
    tables: list[Table]
    why_not: str = ""


def draft_tables(samples: Mapping[str, pa.Table], variables: list[Mapped], by_name: bool) -> dict[str, Any]:
    """`tables`, `ignore` and `time_unit`. A column that the user must confirm is `Unsure`.

    Files are matched by their columns, so next night's names do not matter. A database's tables are `by_name`.
    """
    headers, book = Headers(sample.column_names for sample in samples.values()), CodeBook(variables)
    files = [_read(name, sample, headers, book, variables) for name, sample in samples.items()]
    _drop_rivals(files)
    tables: dict[str, Table] = {}
    found_in: dict[str, list[_File]] = defaultdict(list)
    for file in files:
        for table in file.tables:
            table |= {"name": file.name} if by_name else {}
            holds = table.get("holds", "events")
            same = next((name for name in tables if str(tables[name]).lower() == str(table).lower()), None)
            name = same or (holds if holds not in tables else f"{holds}_{len(tables) + 1}")
            tables.setdefault(name, table)
            found_in[name].append(file)
    for name, table in tables.items():
        _tell(name, table, found_in[name])
    unread = [file for file in files if not file.tables]
    for why in dict.fromkeys(file.why_not for file in unread):
        names = listed(file.name for file in unread if file.why_not == why)
        progress(f"Warning: not read, because {why}: {names}.")
    # With no events, one of those files holds them, and `check` asks about each.
    ignore = [] if by_name or "events" not in tables else [file.name for file in unread]
    if unread:
        remedy = ", and take it out of icu.source.ignore" if ignore else ""
        progress(f"To read one of those, describe it under icu.source.tables{remedy}.")
    if "events" not in tables:
        columns = {
            role: Unsure(name, f"the column of the {role}") for role, name in EVENTS["columns"].items()
        }
        tables["events"] = {"columns": columns}
    return {"ignore": ignore, "tables": tables} | _time_unit(files)


def listed(names: Iterable[str]) -> str:
    """The first few. A long number in a file's name may be a patient's, and is hidden."""
    shown = list(dict.fromkeys(re.sub(r"\d{3,}", "*", name) for name in names))
    more = len(shown) - _MOST_NAMES_SHOWN
    return ", ".join(shown[:_MOST_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def _tell(name: str, table: Table, files: Sequence[_File]) -> None:
    roles = (
        f"{role}={'?' if isinstance(c, Unsure) else '+'.join(as_list(c))}"
        for role, c in table["columns"].items()
    )
    line = f"Table {name}, from {listed(file.name for file in files)}: {', '.join(roles)}."
    used = {
        c
        for t in files[0].tables
        for named in (*t["columns"].values(), *t.get("values", ()), *t.get("where", ()))
        for c in as_list(named)
    }
    rest = [column for column in (*files[0].roles.free, *files[0].roles.values()) if column not in used]
    if "holds" not in table and "code" not in table["columns"]:
        line += " Each other column's name is a code."
    elif table.get("holds") in (None, "stays", "admissions") and rest:
        line += f" Not used: {listed(rest)}."
    progress(line + "".join(f" Only rows whose {column} is blood." for column in table.get("where", ())))


def _read(name: str, sample: pa.Table, headers: Headers, book: CodeBook, variables: list[Mapped]) -> _File:
    groups = {
        column: {variables[match.variable].entry.group for match in book.find(column)[1]}
        for column in sample.column_names
    }
    statics = [column for column, found in groups.items() if found == {"static"}]
    has_measures = any(found - {"static"} for found in groups.values())
    roles = Roles(sample, [column for column, found in groups.items() if not found], headers, bool(statics))
    if "into" in roles and "patient" in roles:
        tables = [{"holds": "merges", "columns": roles.pick("patient", "into")}]
    elif not roles.who:
        tables = list(_codes(name, roles))
    elif name_key(roles.get("time", "")) == "predictiontime" and roles.labels:
        columns = roles.who | {"time": roles["time"], "label": roles.labels[0]}
        tables = [{"holds": "labels", "columns": columns}]
    else:
        tables = list(_events(name, roles, statics, has_measures))
        tables += _about_stays(roles, len(sample), statics, has_events=bool(tables))
    if not roles.who:
        why = "no column is known to name a stay or a patient"
    elif not roles.pick("time", "from"):
        why = "no column is known to say when a value was measured"
    else:
        why = "no column is known to hold a code or a measurement"
    return _File(name, roles, statics, tables, why)


def _codes(name: str, roles: Roles) -> Iterator[Table]:
    columns = roles.pick("code", "description")
    if len(columns) == 2:
        columns |= _first("parent", "loinc.*", roles.free)
        # Urine glucose is called Glucose too. Its own name keeps the file from being read as another table of codes.
        blood = {"name": name, "where": {roles["specimen"]: _BLOOD}} if "specimen" in roles else {}
        yield {"holds": "codes", "columns": columns} | blood


def _events(name: str, roles: Roles, statics: list[str], has_measures: bool) -> Iterator[Table]:
    if "time" not in roles:
        return
    numeric = roles.numeric()
    if "code" in roles:
        columns = roles.pick(*_EVENT_ROLES, *_LONG_ROLES)
        columns |= {"end": roles.pop("until")} if "until" in roles else {}
        numbers = [column for column, is_numeric in numeric.items() if is_numeric]
        is_given = holds_what_is_given(name, "", TableMap.model_validate({"columns": columns}))
        if numbers and not roles.pick("value", "text") and not is_given:
            question = f"the column of the values, perhaps {listed(numbers)}; with none, delete this key"
            columns["value"] = Unsure(numbers[0], question)
        yield {"columns": columns} | ({"values": statics} if statics else {})
    elif has_measures or not (roles.labels or roles.pick("start", "from", "onset")):
        columns = roles.pick(*_EVENT_ROLES)
        words = [column for column, is_numeric in numeric.items() if not is_numeric]
        if "value" in roles and words and not has_measures:
            code = Unsure(words[0], f"the column that says what was measured, perhaps {listed(words)}")
            yield {"columns": columns | {"code": code} | roles.pick("value", "text", "unit")}
        elif has_measures or "value" in roles or len(numeric) > len(words) * 2:
            yield {"columns": columns}


def _about_stays(roles: Roles, rows: int, statics: list[str], has_events: bool) -> Iterator[Table]:
    who, version = roles.who, {} if has_events else roles.pick("updated", "deleted")
    ends = {"start": roles.get("start", roles.get("from")), "end": roles.get("discharge", roles.get("until"))}
    period = {role: column for role, column in ends.items() if column}
    flags = [column for column in roles.labels if roles.words(column) == {}]
    died = _first("died", _DIED_IN_HOSPITAL, flags)
    if "admission" in roles and "stay" not in roles:
        # Its other facts, such as an outcome, hold for one admission and not for all of the patient's stays.
        if "start" in roles and not has_events:
            columns = roles.pick("admission", "patient") | period | roles.pick("death", "inpatient", "open")
            yield _with_disposition({"holds": "admissions", "columns": columns | died | version}, roles)
        return
    labels, about = roles.labels, period | roles.pick("site", "birth", "death", "open", "order")
    has_facts = bool(about or (statics and not has_events))
    if set(about) - {"birth", "death"} or ("stay" in who and has_facts):
        # Alone, a flag of death is an outcome with no onset. Beside the time of death, the two are compared.
        more = roles.pick("admission") | (died if "death" in roles else {})
        stays = {"holds": "stays", "columns": who | about | more | version}
        yield _with_disposition(stays, roles) if "death" in roles else stays
    elif "patient" in who and has_facts:
        ever = _first("died", _DIED_EVER, flags) if "death" in roles else {}
        columns = roles.pick("patient", "birth", "death") | ever
        labels = [column for column in labels if column not in ever.values()]
        yield {"holds": "patients", "columns": columns | version}
    for label in labels or ([""] if "onset" in roles else []):
        columns = who | ({"label": label} if label else {})
        stem = onset_stem(roles.get("onset", ""))
        if "onset" in roles and (len(labels) < 2 or (stem and stem in name_key(label))):
            columns["onset"] = roles["onset"]
        elif "time" in roles and not has_events and roles.distinct(*who.values()) == rows:
            columns["onset"] = roles["time"]
        elif "time" in roles and roles.distinct(*who.values(), label) > roles.distinct(*who.values()):
            columns["time"] = roles["time"]
        words = roles.words(label) if label else {}
        meanings = left_open(
            f"which words of {label} mean 1 and which 0, in the form {{Expired: 1, Home: 0}}"
        )
        table = {"holds": "outcomes", "columns": columns | version}
        yield table | ({} if words == {} else {"words": {"label": words or meanings}})


def _with_disposition(table: Table, roles: Roles) -> Table:
    """Where the patient went counts beside any flag of death, and may say that they are still there."""
    if "disposition" not in roles:
        return table
    column, columns = roles["disposition"], table["columns"]
    columns["died"] = [columns["died"], column] if "died" in columns else column
    still_there = sorted(filter(STILL_THERE.fullmatch, roles.cells(column).unique().to_pylist()))
    if still_there and "open" not in columns:
        columns["open"] = column
        table["words"] = {"open": dict.fromkeys(still_there, 1) | {"*": 0}}
    return table


def _first(role: str, pattern: str, columns: Sequence[str]) -> dict[str, str]:
    """The role with the first column whose name fits, or nothing."""
    return next(({role: column} for column in columns if re.fullmatch(pattern, name_key(column))), {})


def _drop_rivals(files: Sequence[_File]) -> None:
    """Keep the tables that list the stays, and not those that list moves between beds or repeat their facts."""
    pairs = [(file, table) for file in files for table in file.tables if table.get("holds") == "stays"]

    def has_one_start(file: _File, columns: Mapping[str, str]) -> bool:
        if "start" not in columns or "stay" not in columns or "updated" in columns:
            return True
        return file.roles.distinct(columns["stay"]) == file.roles.distinct(columns["stay"], columns["start"])

    main = [f for f, t in pairs if {"start", "end"} & set(t["columns"]) and has_one_start(f, t["columns"])]
    known = {name_key(column) for file in main for column in file.statics}
    ids = {role for file in main for role in file.roles.who}
    has_admissions = any(table.get("holds") == "admissions" for file in files for table in file.tables)
    for file, table in pairs:
        if not has_admissions:
            table["columns"].pop("admission", None)
        if main and not has_one_start(file, table["columns"]):
            file.tables.remove(table)
            file.why_not = "a stay has several starts there, as in a list of transfers"
        elif main and set(table["columns"]) <= ids and known >= {*map(name_key, file.statics)}:
            file.tables.remove(table)
            file.why_not = "the table of stays has its facts already"


def _time_unit(files: Sequence[_File]) -> dict[str, str]:
    """Only a column's name settles the unit of its numbers: 48 may be minutes or hours."""
    units: dict[str, set[str]] = {}
    for file in files:
        timed = (
            column
            for table in file.tables
            for role, column in table["columns"].items()
            if role in ("time", "start", "end", "onset")
        )
        for column in timed:
            cells = file.roles.cells(column)[:1000]
            if share(cells, r"^-?\d+([.,]\d+)?$") > 0.5 and not _are_dates(cells, column):
                units[column] = _named_units(column)
                # The eICU database documents its offsets as minutes.
                if (
                    column.lower().endswith("offset")
                    and name_key(file.roles.get("stay", "")) == "patientunitstayid"
                ):
                    units[column] = {"minutes"}
    named = set().union(*units.values())
    if len(named) == 1:
        progress(f"Times are {min(named)} since admission, going by {listed(c for c in units if units[c])}.")
        return {"time_unit": min(named)}
    question = f"{listed(units)}: are these numbers milliseconds, seconds, minutes, hours or days"
    return {"time_unit": left_open(question)} if units else {}


def _named_units(column: str) -> set[str]:
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", column)]
    return {
        unit
        for unit, pattern in _TIME_UNITS.items()
        if any(re.fullmatch(pattern, word) for word in words)
        or re.search(f"(?<!milli){unit}", name_key(column))
    }


def _are_dates(cells: pa.Array, column: str) -> bool:
    """Such as 20260314, or a spreadsheet's 46095.375."""
    dates = read_dates(cells, lambda: "day-first", serials=not _named_units(column))
    return bool(np.isfinite(dates.wall_s).mean() > 0.95)
