"""A first mapping of an export. It says what it decides, and leaves open what the data do not settle."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wardflow.config.decisions import left_open, without_open_choices
from wardflow.core.errors import ConfigError
from wardflow.core.manifest import Source
from wardflow.core.progress import progress
from wardflow.icu.config import IcuSource, is_database
from wardflow.icu.sources.exports.draft_codes import Codes
from wardflow.icu.sources.exports.draft_roles import Unsure
from wardflow.icu.sources.exports.draft_tables import EVENTS, KNOWN_NAMES, draft_tables
from wardflow.icu.sources.exports.layout import Layout, Piece
from wardflow.icu.sources.exports.staging import chunks_of, data_files
from wardflow.icu.sources.matching import holds_what_is_given
from wardflow.icu.sources.variables import mapped_variables
from wardflow.tabular.errors import UnreadableTable, WrongEncoding
from wardflow.tabular.files import Chunk, read_chunks
from wardflow.tabular.header import name_key

if TYPE_CHECKING:
    from wardflow.icu.sources.exports.format import MappedFormat

_SAMPLE_ROWS = 10_000
_MOST_CODES = 200_000
_Readers = dict[str, Callable[[], Iterator[Chunk]]]


def draft_mapping(form: "MappedFormat", source: dict[str, Any]) -> dict[str, Any]:
    """The `icu` section for this export."""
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
        everything = readers(_layout(form, source | {"tables": {"events": EVENTS | {"name": "*"}}}))
        source |= draft_tables(_samples(everything), mapped_variables({}, form), is_database(source["path"]))
    layout = _layout(form, source)
    survey = _survey(layout, readers(layout))
    if survey.undecodable:
        source["encoding"] = left_open(
            "the one that the files were saved in; then draft again, with init --encoding"
        )
    if is_own:
        source["tables"] |= survey.specimen_tables(layout)
        source |= _patients_question(source["tables"])
        for table in source["tables"].values():
            unsure = {role: c for role, c in table["columns"].items() if isinstance(c, Unsure)}
            table["columns"] |= {role: left_open(column.question) for role, column in unsure.items()}
    elif survey.label_files:
        first = Path(survey.label_files[0])
        task_name = (
            first.parent.as_posix() + "/*" if first.stem.isdigit() and first.parent.name else first.as_posix()
        )
        source["tables"] = {"labels": {"name": task_name}}
        progress("Labels are those of icu.source.tables.labels.name, the first label files that were found.")
    # A list of only the codes that were seen would silently leave out the unread files' variables.
    variables = {} if survey.undecodable else survey.codes.variables(form)
    section = {"source": source, "variables": variables, "task": survey.task(layout)}
    if survey.is_on_the_hour(source):
        progress(
            "Every time is on the hour, so icu.contract.lab_delay_minutes is 0. Raise it if results come later."
        )
        section["contract"] = {"lab_delay_minutes": 0}
    return section


def _layout(form: "MappedFormat", source: dict[str, Any]) -> Layout:
    try:
        return Layout(form, IcuSource.model_validate(without_open_choices(source)))
    except ValueError:
        raise ConfigError("Take the password out of the URL, and put it in WARDFLOW_SQL_PASSWORD.") from None


def _samples(readers: _Readers) -> dict[str, pa.Table]:
    samples: dict[str, pa.Table] = {}
    for file, read in readers.items():
        with suppress(UnreadableTable):
            for chunk in read():
                if not len(samples.get(chunk.name, ())):
                    # A copy, since a slice would keep the whole chunk of every file in memory.
                    samples[chunk.name] = chunk.table.take(np.arange(min(len(chunk.table), _SAMPLE_ROWS)))
                if len(chunk.table) and not chunk.name.startswith(f"{file}/"):  # a workbook has more sheets
                    break
    return samples


def _patients_question(tables: dict[str, dict[str, Any]]) -> dict[str, str]:
    stays = [table for table in tables.values() if table.get("holds") == "stays"]
    events = [table for table in tables.values() if "holds" not in table]
    if any("patient" in table["columns"] for table in stays or events):
        return {}
    question = (
        "false if nobody has two stays; otherwise delete this line, and add the role patient to the stays"
    )
    return {"patients_repeat": left_open(question)}


def _survey(layout: Layout, readers: _Readers) -> "_Survey":
    survey, unreadable = _Survey(), 0
    for name, read in readers.items():
        try:
            for chunk in read():
                for piece in layout.pieces(chunk):
                    survey.add(
                        name, piece, holds_what_is_given(chunk.name, piece.table, layout.tables[piece.table])
                    )
        except WrongEncoding:
            survey.undecodable += 1
        except UnreadableTable:
            unreadable += 1
    if survey.undecodable:
        progress(
            f"Warning: {survey.undecodable:,} of the export's files are not {layout.encoding.name.upper()} text, and "
            "were not drafted. Run `init` again in a new folder with --encoding, such as cp1252 or utf-16, which "
            "sets icu.source.encoding."
        )
    if unreadable:
        progress(
            f"Warning: {unreadable:,} of the export's files cannot be read. `check` says which, and why."
        )
    return survey


@dataclass
class _Survey:
    """The codes of an export, and what it says about outcomes."""

    codes: Codes = field(default_factory=Codes)
    outcome_tables: dict[str, set[str]] = field(default_factory=dict)  # with their roles
    label_files: list[str] = field(default_factory=list)
    found_in: dict[str, tuple[str, str]] = field(default_factory=dict)  # by code, a file and its table
    has_deaths: bool = False
    undecodable: int = 0
    times: int = 0
    whole_hours: int = 0
    midnights: int = 0

    def add(self, file: str, piece: Piece, is_given: bool) -> None:
        rows, roles = piece.rows, piece.rows.column_names
        self.has_deaths |= "death" in roles
        self.codes.add(piece, is_given)
        if piece.holds == "events" and "code" in roles and len(self.found_in) < _MOST_CODES:
            self.found_in |= dict.fromkeys(pc.unique(rows["code"]).to_pylist(), (file, piece.table))
        if piece.holds == "outcomes":
            self.outcome_tables[piece.table] = set(roles)
        elif piece.holds == "labels" and len(rows):
            self.label_files.append(file)
        elif piece.holds == "events" and "time" in roles:
            times = pc.unique(rows["time"]).drop_null()
            self.times += len(times)
            self.whole_hours += pc.match_substring_regex(
                times, r"^-?\d+([.,]0+)?$|[ T]\d\d?:00(:00(\.0+)?)?($|[^:])"
            ).true_count
            self.midnights += pc.match_substring_regex(times, r"[ T]0?0:00").true_count

    def specimen_tables(self, layout: Layout) -> dict[str, Any]:
        """A table for each code whose rows name the specimen of the gases beside them."""
        tables: dict[str, Any] = {}
        for code in self.codes.of_specimens():
            file, name = self.found_in[code]
            own = layout.tables[name].columns
            if "code" in own and "time" in own and "clock" not in own:
                columns = {
                    role: own[role] for role in ("stay", "patient", "time", "available") if role in own
                }
                tables[f"specimens_{len(tables) + 1}"] = {
                    "holds": "specimens",
                    "name": re.sub(
                        r"\d+", "*", file.rpartition("/")[2]
                    ),  # next night's file has another date
                    "columns": columns | {"specimen": own.get("text") or own["value"]},
                    "where": {own["code"]: [code]},
                }
                progress(
                    f"Code {code!r} names the specimen of the blood gases at its time. Only arterial ones count."
                )
        return tables

    def is_on_the_hour(self, source: dict[str, Any]) -> bool:
        in_hours = source.get("time_unit", "hours") == "hours"
        return in_hours and self.whole_hours == self.times > 2 * self.midnights

    def task(self, layout: Layout) -> dict[str, Any]:
        columns = {name: layout.tables[name].outcome_columns[0] for name in self.outcome_tables}
        timed_deaths = {column for table in layout.tables.values() for column in table.columns_of("died")}
        if set(columns.values()) - timed_deaths:
            is_timed = all(roles & {"onset", "time"} for roles in self.outcome_tables.values())
            task: dict[str, Any] = {"outcome": "table", "hourly": is_timed}
            if not is_timed:
                progress(
                    "Warning: no column says when the outcome began. Add the role onset or, if it cannot begin "
                    "before the prediction, set icu.task.onset_after_prediction."
                )
            if len({*map(name_key, columns.values())}) > 1:
                choices = ", ".join(f"{name} (for {column})" for name, column in columns.items())
                return task | {"tables": left_open(f"which outcome to predict, of {choices}")}
            progress(
                f"The outcome is the column {min(columns.values())}. icu.task says when it is predicted."
            )
            return task
        if not self.label_files and not self.has_deaths:
            progress(
                "Warning: no outcome was found. Add a table that holds outcomes, or set icu.task.outcome."
            )
            return {"outcome": "table"}
        outcome = "labels" if self.label_files else "death"
        progress(f"icu.task.outcome is {outcome}, which is what the export records.")
        return {"outcome": outcome}
