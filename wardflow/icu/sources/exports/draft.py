"""A first mapping of an export, drafted from its tables and codes."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from wardflow.core.errors import ConfigError
from wardflow.core.manifest import Source
from wardflow.core.progress import progress
from wardflow.icu.config import IcuSource, is_database
from wardflow.icu.sources.exports.draft_tables import KNOWN_NAMES, guess_tables
from wardflow.icu.sources.exports.layout import Layout, Piece
from wardflow.icu.sources.exports.staging import chunks_of, data_files
from wardflow.icu.sources.variables import OR, CodeBook, mapped_variables
from wardflow.tabular.dates import SERIAL_DATE
from wardflow.tabular.errors import UnreadableTable, WrongEncoding
from wardflow.tabular.files import Chunk, as_text, read_chunks
from wardflow.tabular.header import name_key

if TYPE_CHECKING:
    from wardflow.icu.sources.exports.format import MappedFormat

_SKELETON = {"events": {"columns": {"stay": "stay_id", "time": "time", "code": "code", "value": "value"}}}
_TIME_UNITS = {"min|offset": "minutes", "sec": "seconds", "day": "days"}
_MOST_CODES = 200_000
_Readers = dict[str, Callable[[], Iterator[Chunk]]]


def draft_mapping(form: "MappedFormat", source: dict[str, Any]) -> dict[str, Any]:
    """The `icu` section for this export. Only codes with a built-in variable's exact name or code are mapped."""
    if not is_database(source["path"]):
        return _draft(form, source, partial(_files, Source.scan(Path(source["path"]))))
    from wardflow.icu.sources.exports import database

    with database.connect(source["path"], IcuSource().password_variable, Path()) as connection:
        return _draft(form, source, partial(database.readers, connection))


def _files(files: Source, layout: Layout) -> _Readers:
    if layout.format.tables:
        return {name: partial(chunks_of, files, name, layout) for name in data_files(files, layout)}
    known = layout.known | KNOWN_NAMES
    return {
        name: partial(read_chunks, files.root / name, name, known, layout.encoding)
        for name in data_files(files, layout)
    }


def _draft(
    form: "MappedFormat", source: dict[str, Any], readers: Callable[[Layout], _Readers]
) -> dict[str, Any]:
    is_own = not form.tables
    if is_own:
        everything = {"events": _SKELETON["events"] | {"name": "*"}}
        source |= _own_tables(
            form, readers(_layout(form, source | {"tables": everything})), is_database(source["path"])
        )
    layout, survey = _layout(form, source), _Survey()
    undecodable = []
    for name, read in readers(layout).items():
        try:
            for chunk in read():
                for piece in layout.pieces(chunk):
                    survey.add(name, piece)
        except WrongEncoding as error:
            undecodable.append(error)
        except UnreadableTable:
            continue  # `check` says which file, and why
    if undecodable:
        progress(
            f"Warning: {len(undecodable):,} of the export's files could not be drafted: {undecodable[0]}. Then "
            "complete icu.source.tables by hand, or run `init` again on copies saved as UTF-8."
        )
    if not is_own and survey.label_files:
        first = Path(survey.label_files[0])
        task_name = (
            first.parent.as_posix() + "/*" if first.stem.isdigit() and first.parent.name else first.as_posix()
        )
        source["tables"] = {"labels": {"name": task_name}}
    # A list of only the codes that were seen would silently leave out the unread files' variables.
    variables = {} if undecodable else survey.variables(form)
    section = {"source": source, "variables": variables, "task": survey.task()}
    return section | ({"contract": {"lab_delay_minutes": 0}} if survey.is_on_the_hour(source) else {})


def _layout(form: "MappedFormat", source: dict[str, Any]) -> Layout:
    try:
        return Layout(form, IcuSource.model_validate(source))
    except ValueError:
        raise ConfigError("Take the password out of the URL, and put it in WARDFLOW_SQL_PASSWORD.") from None


def _own_tables(form: "MappedFormat", readers: _Readers, by_name: bool) -> dict[str, Any]:
    """Files are matched by their columns, so next night's names do not matter. A database's tables are named."""
    variables = mapped_variables({}, form)
    tables: dict[str, dict[str, Any]] = {}
    found: dict[str, Any] = {"ignore": []}
    for name, sample in _samples(readers):
        guessed = guess_tables(sample, variables)
        found["ignore"] += [] if guessed or by_name else [name]
        for holds, table in guessed.items():
            table |= {"name": name} if by_name else {}
            if str(table).lower() not in (str(other).lower() for other in tables.values()):
                tables[holds if holds not in tables else f"{holds}_{len(tables) + 1}"] = table
            if holds == "events" and (unit := _time_unit(sample, table["columns"]["time"])):
                found["time_unit"] = unit
    if "events" not in tables:
        return {"tables": tables | _SKELETON}
    return found | {"tables": tables}


def _samples(readers: _Readers) -> Iterator[tuple[str, pa.Table]]:
    for file, read in readers.items():
        samples: dict[str, pa.Table] = {}
        with suppress(UnreadableTable):
            for chunk in read():
                if not len(samples.get(chunk.name, ())):
                    samples[chunk.name] = chunk.table
                if len(chunk.table) and not chunk.name.startswith(f"{file}/"):  # a workbook has more sheets
                    break
        yield from samples.items()


def _time_unit(sample: pa.Table, column: str) -> str | None:
    cells = as_text(sample[column]).drop_null()
    if pc.match_substring_regex(cells, r"^-?\d{1,7}([.,]\d+)?$").true_count <= len(cells) / 2:
        return None
    named = next(
        (unit for pattern, unit in _TIME_UNITS.items() if re.search(pattern, name_key(column))), None
    )
    are_dates = pc.match_substring_regex(cells, SERIAL_DATE).true_count > 0.95 * len(cells)
    return named or (None if are_dates else "hours")


@dataclass
class _Survey:
    """The codes of an export, and what it says about outcomes."""

    codes: dict[str, str] = field(default_factory=dict)  # with their descriptions
    described: dict[str, tuple[str, str]] = field(default_factory=dict)  # by a table of codes
    untimed: set[str] = field(default_factory=set)
    outcome_roles: set[str] = field(default_factory=set)
    label_files: list[str] = field(default_factory=list)
    has_deaths: bool = False
    times: int = 0
    whole_hours: int = 0
    midnights: int = 0

    def add(self, file: str, piece: Piece) -> None:
        rows, roles = piece.rows, piece.rows.column_names
        self.has_deaths |= "death" in roles
        if piece.holds == "outcomes":
            self.outcome_roles |= set(roles)
        elif piece.holds == "labels" and len(rows):
            self.label_files.append(file)
        elif piece.holds == "codes":
            self.described |= {
                r["code"]: (r.get("description") or "", r.get("parent") or "") for r in rows.to_pylist()
            }
        elif piece.holds == "events" and "code" in roles and len(self.codes) < _MOST_CODES:
            pairs = rows.group_by(
                [name for name in ("code", "description") if name in roles], use_threads=False
            )
            self.codes |= {
                r["code"]: r.get("description") or "" for r in pairs.aggregate([]).to_pylist() if r["code"]
            }
            self.untimed |= set() if "time" in roles else set(pc.unique(rows["code"]).to_pylist())
            times = pc.unique(rows["time"]).drop_null() if "time" in roles else pa.array([], pa.string())
            self.times += len(times)
            self.whole_hours += pc.match_substring_regex(
                times, r"^-?\d+([.,]0+)?$|[ T]\d\d?:00(:00(\.0+)?)?($|[^:])"
            ).true_count
            self.midnights += pc.match_substring_regex(times, r"[ T]0?0:00").true_count

    def is_on_the_hour(self, source: dict[str, Any]) -> bool:
        in_hours = source.get("time_unit", "hours") == "hours"
        return in_hours and self.whole_hours == self.times > 2 * self.midnights

    def task(self) -> dict[str, Any]:
        if self.outcome_roles:
            return {"outcome": "table", "hourly": bool(self.outcome_roles & {"onset", "time"})}
        return {"outcome": "labels" if self.label_files else "death" if self.has_deaths else "table"}

    def variables(self, form: "MappedFormat") -> dict[str, Any]:
        built_in = mapped_variables({}, form)
        book, found = CodeBook(built_in), dict[int, dict[str, Any]]()
        for codes, description in sorted(self.codes.items()):
            first = codes.partition(OR)[0]
            listed, parents = self.described.get(first, ("", ""))
            code, matches = book.find(codes)
            if not matches and form.has_local_codes:
                code, matches = first, book.find(description or listed)[1]
            if not matches and parents:
                code, matches = (
                    first,
                    book.find(OR.join(name.rpartition("/")[2] for name in parents.split(OR)))[1],
                )
            for match in (match for match in matches if not match.stops):
                number = match.variable
                if code in self.untimed and built_in[number].name == "weight":
                    number = [variable.name for variable in built_in].index("admission_weight")
                entry = found.setdefault(number, {"codes": []})
                entry["codes"] += [] if code in entry["codes"] else [code]
                if match.unit and built_in[match.variable].conversion(match.unit):
                    entry.setdefault("units", {})[code] = match.unit
        return {built_in[number].name: entry for number, entry in sorted(found.items())}
