"""The PhysioNet 2012 Challenge (Silva et al., Computing in Cardiology, 2012).

A file per stay holds its first 48 hours as long rows. In-hospital death is in separate outcome files, whose
other columns are known only afterwards and are never read.
"""

import re
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from wardflow.core.errors import DataRefused
from wardflow.icu.grid import TaskSpec
from wardflow.icu.sources.accounts import AFTER_ADMISSION, NO_VALUE, REPLACED, UNMAPPED
from wardflow.icu.sources.stay_files import parsing
from wardflow.icu.sources.stay_files.format import StayFileFormat
from wardflow.icu.sources.tables import (
    EVENTS,
    HOUR_S,
    OUTCOMES,
    UNKNOWN_VARIABLE,
    UNPARSEABLE,
    Tables,
    build_table,
    coded,
)  # fmt: skip
from wardflow.tabular.cells import identifiers
from wardflow.tabular.delimited import Rows, join_rows
from wardflow.tabular.encoding import Encoding
from wardflow.tabular.errors import UnreadableTable
from wardflow.tabular.header import name_key
from wardflow.tabular.numbers import parse_numbers
from wardflow.tabular.whole import read_table

VARIABLES = {
    "HR": "heart_rate", "Temp": "temperature", "SysABP": "sbp", "MAP": "map", "DiasABP": "dbp",
    "NISysABP": "sbp_cuff", "NIMAP": "map_cuff", "NIDiasABP": "dbp_cuff", "RespRate": "resp_rate",
    "FiO2": "fio2", "GCS": "gcs", "MechVent": "ventilated", "Urine": "urine", "Weight": "weight",
    "Albumin": "albumin", "ALP": "alp", "ALT": "alt", "AST": "ast", "Bilirubin": "bilirubin_total",
    "BUN": "bun", "Cholesterol": "cholesterol", "Creatinine": "creatinine", "Glucose": "glucose",
    "HCO3": "bicarbonate", "HCT": "hematocrit", "K": "potassium", "Lactate": "lactate", "Mg": "magnesium",
    "Na": "sodium", "PaCO2": "paco2", "PaO2": "pao2", "pH": "ph", "Platelets": "platelets", "SaO2": "sao2",
    "TroponinI": "troponin_i", "TroponinT": "troponin_t", "WBC": "wbc",
}  # fmt: skip
STATICS = {"Age": "age", "Gender": "male", "Height": "height", "Weight": "admission_weight"}
ICU_TYPES = {1: "coronary_icu", 2: "cardiac_surgery_icu", 3: "medical_icu", 4: "surgical_icu"}
RECORD_HOURS = 48

_UNKNOWN_VALUE = -1
_PARAMETERS = (*VARIABLES, "Age", "Gender", "Height", "ICUType", "RecordID")
_POSITION = {name_key(name): position for position, name in enumerate(_PARAMETERS)}
_CLOCK = re.compile(r"(\d{1,7}):([0-5]\d)(?::([0-5]\d))?")


def parse(names: Sequence[str], files: Sequence[Rows]) -> parsing.Batch:
    table, file = join_rows(files, missing=[""])  # "NA" is sodium here
    time_s = _each_distinct(table["time"], _seconds)
    parameter = _each_distinct(table["parameter"], lambda text: _POSITION.get(name_key(text), -1)).astype(int)
    numbers = parse_numbers(table["value"], file)
    values = np.where(numbers.values == _UNKNOWN_VALUE, np.nan, numbers.values)
    is_id = parameter == _PARAMETERS.index("RecordID")
    ids = pd.Series(values[is_id]).groupby(file[is_id]).nunique()
    everyone = np.arange(len(names))
    faults = [
        (parsing.NO_ROWS, np.setdiff1d(everyone, file)),
        ("no row has a Time of the form HH:MM", np.setdiff1d(everyone, file[~np.isnan(time_s)])),
        ("no row has a known Parameter", np.setdiff1d(everyone, file[parameter >= 0])),
        ("the file holds more than one RecordID", ids.index[ids > 1].to_numpy()),
        (parsing.AMBIGUOUS_NUMBER, file[numbers.ambiguous & ~is_id]),
    ]

    def at_admission(name: str) -> parsing.Fact:
        here = (parameter == _PARAMETERS.index(name)) & (time_s == 0)
        value = pd.Series(values[here]).groupby(file[here]).max().reindex(everyone).to_numpy(dtype=float)
        return value, np.isin(everyone, file[here & numbers.unparseable]) & np.isnan(value)

    stays = parsing.build_stays(
        names,
        {static: at_admission(name) for name, static in STATICS.items()} | _units(*at_admission("ICUType")),
        start_s=np.zeros(len(names)),
        end_s=np.full(len(names), RECORD_HOURS * HOUR_S),
        out_of_order=parsing.runs_backwards(file, time_s, len(names)),
    )
    reason = np.select([parameter < 0, numbers.unparseable | np.isnan(time_s)], [0, 1], -1)
    is_event = (parameter < len(VARIABLES)) & (numbers.unparseable | ~np.isnan(values))
    events = build_table(
        EVENTS,
        int(is_event.sum()),
        **parsing.event_columns(names, file[is_event], _FILES.variables, parameter[is_event]),
        measured_s=time_s[is_event],
        number=parsing.as_float32(np.where(reason < 0, values, np.nan)[is_event]),
        absent_reason=coded(reason[is_event], [UNKNOWN_VARIABLE, UNPARSEABLE]),
        source_row=parsing.row_numbers(file)[is_event],
    )
    is_fact = (parameter >= len(VARIABLES)) & ~is_id
    highest = pd.DataFrame({"file": file, "parameter": parameter, "value": values})[is_fact & (time_s == 0)]
    is_outranked = highest.sort_values("value", ascending=False).duplicated(["file", "parameter"])
    left_out = {
        NO_VALUE: ~numbers.unparseable & np.isnan(values),
        UNMAPPED: parameter < 0,
        AFTER_ADMISSION: is_fact & (time_s != 0),
        REPLACED: is_outranked.reindex(range(len(file)), fill_value=False).to_numpy(bool),
    }
    outcomes = _read_outcomes({}, _FILES.encoding).outcomes_of(stays["stay_id"].to_pylist())
    return parsing.Batch(Tables(stays, events, outcomes), faults, file, left_out)


def _each_distinct(cells: pa.ChunkedArray, read: Callable[[str], float]) -> NDArray[np.float64]:
    encoded = cells.combine_chunks().fill_null("").dictionary_encode()
    return np.array([read(text) for text in encoded.dictionary.to_pylist()], dtype=float)[
        encoded.indices.to_numpy()
    ]


def _seconds(clock: str) -> float:
    """Spreadsheets drop the leading zero, and add seconds past 24:00.

    >>> [_seconds(clock) for clock in ("00:30", "1:00", "25:00:00", "noon")]
    [1800, 3600, 90000, nan]
    """
    match = _CLOCK.fullmatch(clock.strip())
    return int(match[1]) * HOUR_S + int(match[2]) * 60 + int(match[3] or 0) if match else np.nan


def _units(icu_type: NDArray[np.float64], unparseable: NDArray[np.bool_]) -> dict[str, parsing.Fact]:
    is_known = np.isin(icu_type, list(ICU_TYPES))
    is_unknown_code = unparseable | ~(is_known | np.isnan(icu_type))
    return {
        name: (np.where(is_known, icu_type == code, np.nan), is_unknown_code)
        for code, name in ICU_TYPES.items()
    }


def _read_outcomes(files: Mapping[str, bytes], encoding: Encoding) -> parsing.Recorded:
    deaths: dict[str, set[float]] = {}
    records = []
    for name, data in files.items():
        try:
            table = read_table(data, name, encoding, ["RecordID", "In-hospital_death"])
        except UnreadableTable as error:
            raise DataRefused(f"An outcome file cannot be read: {error}.") from None
        labels = parse_numbers(table["In-hospital_death"]).values
        for record, label in zip(identifiers(table["RecordID"].to_pandas()), labels, strict=True):
            records.append(record)
            deaths.setdefault(record, set()).update({0.0, 1.0} & {label})

    def outcomes(ids: Sequence[str]) -> pa.Table:
        found = [deaths.get(stay) for stay in ids]
        return build_table(
            OUTCOMES,
            len(ids),
            stay_id=ids,
            label=[min(labels) if labels and len(labels) == 1 else None for labels in found],
            unknown_reason=[_why_unknown(labels) for labels in found],
        )

    return parsing.Recorded(outcomes, records)


def _why_unknown(labels: set[float] | None) -> str | None:
    if labels is None:
        return "the file's name is not a RecordID in any Outcomes file"
    return {0: "In-hospital_death is not 0 or 1", 2: "the outcome files disagree"}.get(len(labels))


_FILES = parsing.StayFiles(
    name="mortality-2012",
    suffix=".txt",
    keys=("Time", "Parameter", "Value"),
    columns=(),
    optional=(),
    variables=tuple(VARIABLES.values()),
    statics=(*STATICS.values(), *ICU_TYPES.values()),
    parse=parse,
    outcome_files=parsing.OutcomeFiles(
        lambda name: "outcome" in parsing.stay_id(name).lower(), _read_outcomes
    ),
)
FORMAT = StayFileFormat(
    _FILES, TaskSpec("mortality", hourly=False, prediction_hour=RECORD_HOURS), "death in hospital"
)
