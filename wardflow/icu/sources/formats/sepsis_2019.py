"""The PhysioNet 2019 Challenge (Reyna et al., Critical Care Medicine, 2020).

A file per stay, with a row per hour.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wardflow.icu.grid import TaskSpec
from wardflow.icu.sources.accounts import REPEATED
from wardflow.icu.sources.dictionary import IONISED_CALCIUM
from wardflow.icu.sources.stay_files import parsing
from wardflow.icu.sources.stay_files.format import StayFileFormat
from wardflow.icu.sources.tables import (
    EVENTS,
    HOUR_S,
    MAX_STAY_HOURS,
    OUTCOMES,
    UNPARSEABLE,
    Tables,
    build_table,
    coded,
)
from wardflow.tabular.delimited import Rows, join_rows
from wardflow.tabular.numbers import Numbers, parse_numbers

VARIABLES = {
    "HR": "heart_rate", "O2Sat": "spo2", "Temp": "temperature", "SBP": "sbp", "MAP": "map", "DBP": "dbp",
    "Resp": "resp_rate", "EtCO2": "etco2", "BaseExcess": "base_excess", "HCO3": "bicarbonate",
    "FiO2": "fio2", "pH": "ph", "PaCO2": "paco2", "SaO2": "sao2", "AST": "ast", "BUN": "bun",
    "Alkalinephos": "alp", "Calcium": "calcium", "Chloride": "chloride", "Creatinine": "creatinine",
    "Bilirubin_direct": "bilirubin_direct", "Glucose": "glucose", "Lactate": "lactate",
    "Magnesium": "magnesium", "Phosphate": "phosphate", "Potassium": "potassium",
    "Bilirubin_total": "bilirubin_total", "TroponinI": "troponin_i", "Hct": "hematocrit",
    "Hgb": "hemoglobin", "PTT": "ptt", "WBC": "wbc", "Fibrinogen": "fibrinogen", "Platelets": "platelets",
}  # fmt: skip
STATICS = {
    "Age": "age",
    "Gender": "male",
    "Unit1": "medical_icu",
    "Unit2": "surgical_icu",
    "HospAdmTime": "hours_in_hospital",
}
HOUR = "ICULOS"
LABEL = "SepsisLabel"
LEAD_HOURS = 6
MAX_GAP_HOURS = 168  # a longer gap between rows is a mistyped hour, which would invent weeks of empty ones

_Index = NDArray[np.int64]


def parse(names: Sequence[str], files: Sequence[Rows]) -> parsing.Batch:
    table, file = join_rows(files)
    source_row = parsing.row_numbers(file)
    hour, faults = _hours(table, file, len(names))
    out_of_order = parsing.runs_backwards(file, hour, len(names))
    rows, clashes = _one_row_per_hour(table, file, hour)
    file_of_row, is_repeat = file, np.bincount(rows, minlength=len(file)) == 0
    if out_of_order.any() or len(rows) < len(file):
        table, file, hour, source_row = table.take(rows), file[rows], hour[rows], source_row[rows]
    is_first = np.diff(file, prepend=-1) != 0
    is_jump = ~is_first & (np.diff(hour, prepend=0) > MAX_GAP_HOURS)
    row, column, cells = _filled_cells(table, is_first)
    numbers = parse_numbers(cells, file[row])
    faults += [
        (f"{HOUR} jumps by more than the limit of {MAX_GAP_HOURS} hours", file[is_jump]),
        ("an hour has two rows that differ", clashes),
        (parsing.AMBIGUOUS_NUMBER, file[row[numbers.ambiguous]]),
    ]
    first_s, last_s = _extremes(file, hour * HOUR_S, len(names))
    statics = _statics(numbers, file[row], column, len(names))
    stays = parsing.build_stays(names, statics, start_s=first_s, end_s=last_s, out_of_order=out_of_order)
    is_event = (column < len(VARIABLES)) & (numbers.unparseable | ~np.isnan(numbers.values))
    row, column, number = row[is_event], column[is_event], parsing.as_float32(numbers.values[is_event])
    events = build_table(
        EVENTS,
        len(row),
        **parsing.event_columns(names, file[row], _FILES.variables, column),
        measured_s=hour[row] * HOUR_S,
        number=number,
        category=_ionised_marks(column, number),
        absent_reason=coded(np.where(numbers.unparseable[is_event], 0, -1), [UNPARSEABLE]),
        source_row=source_row[row],
    )
    outcomes = _outcomes(stays, _column(table, LABEL), file, hour)
    return parsing.Batch(Tables(stays, events, outcomes), faults, file_of_row, {REPEATED: is_repeat})


def _ionised_marks(column: _Index, number: NDArray[np.float32]) -> pa.Array:
    entry, is_calcium = IONISED_CALCIUM.entry, column == _FILES.variables.index(IONISED_CALCIUM.first)
    is_ionised = is_calcium & (number >= np.float32(entry.low)) & (number <= np.float32(entry.high))
    return coded(np.where(is_ionised, 0, -1), [IONISED_CALCIUM.mark])


def _hours(table: pa.Table, file: _Index, files: int) -> tuple[_Index, list[tuple[str, _Index]]]:
    """Each row's hour, which is 0 where it is at fault, and those faults."""
    hour = parse_numbers(_column(table, HOUR), file).values
    is_hour, is_late = (hour >= 0) & (hour == np.floor(hour)), hour > MAX_STAY_HOURS
    return np.where(is_hour & ~is_late, hour, 0).astype(np.int64), [
        (parsing.NO_ROWS, np.setdiff1d(np.arange(files), file)),
        (f"{HOUR} is missing or not a whole number of hours in some row", file[~is_hour]),
        (f"{HOUR} is past the limit of {MAX_STAY_HOURS:,} hours", file[is_late]),
    ]


def _statics(numbers: Numbers, file: _Index, column: _Index, files: int) -> dict[str, parsing.Fact]:
    statics = {}
    for position, static in enumerate(STATICS.values(), start=len(VARIABLES)):
        values, unparseable = np.full(files, np.nan), np.zeros(files, dtype=bool)
        here = slice(*np.searchsorted(column, [position, position + 1]))
        values[file[here]] = numbers.values[here]
        unparseable[file[here]] = numbers.unparseable[here]
        # HospAdmTime is the hospital admission on the ICU's clock, so it is negative.
        statics[static] = (0 - values if static == "hours_in_hospital" else values, unparseable)
    return statics


def _column(table: pa.Table, name: str) -> pa.Array:
    if (position := table.schema.get_field_index(name.lower())) < 0:
        return pa.nulls(table.num_rows, pa.string())
    column = table.column(position)
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _one_row_per_hour(table: pa.Table, file: _Index, hour: _Index) -> tuple[_Index, _Index]:
    """The rows in time order without repeats, and the files in which two rows of one hour differ."""
    order = np.lexsort((hour, file))
    repeats = np.flatnonzero((np.diff(file[order]) == 0) & (np.diff(hour[order]) == 0)) + 1
    differs = np.zeros(len(repeats), dtype=bool)
    if len(repeats):
        for name in (*VARIABLES, *STATICS):
            cells = _column(table, name).fill_null("")
            differs |= np.array(cells.take(order[repeats])) != np.array(cells.take(order[repeats - 1]))
    return np.delete(order, repeats), file[order[repeats[differs]]]


def _filled_cells(table: pa.Table, is_first: NDArray[np.bool_]) -> tuple[_Index, _Index, pa.Array]:
    """The row, column and text of each cell that is not empty, column after column.

    Static facts come from a stay's first row alone: a later one would tell its earlier hours the future.
    """
    rows, cells = [], [pa.array([], pa.string())]
    for name in (*VARIABLES, *STATICS):
        column = _column(table, name)
        if column.null_count == len(column):
            rows.append(np.empty(0, dtype=np.int64))
            continue
        is_filled = column.is_valid().to_numpy(zero_copy_only=False)
        rows.append(np.flatnonzero(is_filled & is_first if name in STATICS else is_filled))
        cells.append(column.take(rows[-1]))
    return (
        np.concatenate(rows),
        np.repeat(np.arange(len(rows)), list(map(len, rows))),
        pa.concat_arrays(cells),
    )


def _extremes(file: _Index, hour: _Index, files: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each file's first and last of these hours; NaN if it has none."""
    first, last = np.full((2, files), np.nan)
    np.fmin.at(first, file, hour.astype(float))
    np.fmax.at(last, file, hour.astype(float))
    return first, last


def _outcomes(stays: pa.Table, cells: pa.Array, file: _Index, hour: _Index) -> pa.Table:
    """The published label is already moved ahead: it turns positive `LEAD_HOURS` before onset."""
    label = parse_numbers(cells, file).values
    files = stays.num_rows
    first_positive, _ = _extremes(file[label == 1], hour[label == 1], files)
    _, last_negative = _extremes(file[label == 0], hour[label == 0], files)
    labelled = np.bincount(file[(label == 0) | (label == 1)], minlength=files)
    reason = np.select(
        [labelled == 0, labelled < np.bincount(file, minlength=files), last_negative > first_positive],
        [f"no {LABEL}", f"{LABEL} is not 0 or 1 in some row", f"{LABEL} goes back from 1 to 0"],
        "",
    )
    known = reason == ""
    return build_table(
        OUTCOMES,
        files,
        stay_id=stays["stay_id"].combine_chunks(),
        label=np.where(known, ~np.isnan(first_positive), np.nan),
        unknown_reason=pa.array(reason, mask=known),
        onset_s=np.where(known, (first_positive + LEAD_HOURS) * HOUR_S, np.nan),
        observed_until_s=stays["end_s"].combine_chunks(),
    )


_FILES = parsing.StayFiles(
    name="sepsis-2019",
    suffix=".psv",
    keys=(HOUR,),
    columns=(*VARIABLES, *STATICS),
    optional=(LABEL,),
    variables=tuple(VARIABLES.values()),
    statics=tuple(STATICS.values()),
    parse=parse,
    second_variables=(IONISED_CALCIUM,),
)
FORMAT = StayFileFormat(
    _FILES,
    TaskSpec("sepsis", hourly=True, lead_hours=LEAD_HOURS),
    f"sepsis within {LEAD_HOURS} hours, or already begun",
    lab_delay_minutes=0,
)
