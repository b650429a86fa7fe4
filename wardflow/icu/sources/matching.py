"""Whether a code that is named like a built-in variable also has its unit and its values."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wardflow.icu.sources.dictionary import DICTIONARY
from wardflow.icu.sources.exports.values import read_values
from wardflow.icu.sources.mapping import TableMap
from wardflow.icu.sources.names import USUAL_NAMES
from wardflow.icu.sources.units import conversion, is_unit
from wardflow.icu.sources.variable_map import CLINICIANS_ACTIONS
from wardflow.icu.sources.variables import Mapped
from wardflow.tabular.cells import UNKNOWN_WORDS
from wardflow.tabular.header import name_key

SAMPLED_ROLES = ("code", "unit", "specimen", "value", "text")
_SAMPLE_SIZE = 200
_ENOUGH_FOR_A_MEDIAN = 10
_USUAL_WEIGHT_KG = 80
# Where a ward's median lies, for variables whose plausible range also holds another unit or another thing.
_MEDIANS = {
    "heart_rate": (40, 180), "spo2": (75, 100), "resp_rate": (6, 70), "weight": (0, 130), "height": (90, 250),
    "admission_weight": (0, 130), "bilirubin_direct": (0, 3), "bilirubin_total": (0, 5), "calcium": (6, 14),
    "creatinine": (0, 10), "glucose": (40, 400), "hemoglobin": (7, 20), "lactate": (0, 8), "magnesium": (1.2, 4),
    "paco2": (20, 90), "pao2": (55, 500), "phosphate": (1.8, 8), "platelets": (20, 800), "potassium": (2.5, 6.5),
    "sodium": (120, 165), "troponin_i": (0, 10), "troponin_t": (0, 5),
}  # fmt: skip
_WITH_A_TWIN = ("calcium", "pao2")
"""Ionised calcium and venous oxygen have the same names and units."""
_GIVEN_IN_TABLE = re.compile(
    r"input|intake|infusion|transfus|medication|drug|prescri|(^|_)(mar|meds)(_|\.|$)"
)
_GIVEN_IN_COLUMN = re.compile(r"amount|dose|drug|medication|volume|^rate$")
_ANOTHER_THING = re.compile(
    r"\b(alarm|limit|goal|target|set|setting|urine|csf|fluid|pleural|stool|venous|transfusion|infusion|bolus|"
    r"ioni[sz]ed|free|fetal|a1c|dehydrogenase|ratio|clearance)\b"
)
_FILLERS = {"lab", "vital", "vitals", "vs", "serum", "plasma", "blood", "level", "poc", "obs", "monitor"}
_NAMES = {
    name_key(usual): name
    for name in DICTIONARY
    for usual in (name, *USUAL_NAMES.get(name, ()))
    if not name_key(usual).isdigit()
}


class Context(NamedTuple):
    """What some rows of a code have in common."""

    unit: str
    specimen: str
    is_given: bool  # they stand in a table of drugs or fluids


Sample = Mapping[Context, Sequence[str]]


class Samples(defaultdict[str, dict[Context, list[str]]]):
    """Some values of each code, in each of its contexts."""

    def __init__(self) -> None:
        super().__init__(dict)

    def add(self, rows: pa.Table, is_given: bool) -> None:
        """`rows` has columns named by role."""
        nothing = pa.nulls(len(rows), pa.string())
        code, unit, specimen, value, text = (
            rows[role].cast(pa.string()) if role in rows.column_names else nothing for role in SAMPLED_ROLES
        )
        groups = (
            pa.table({"code": code, "unit": unit, "specimen": specimen, "value": pc.coalesce(value, text)})
            .group_by(["code", "unit", "specimen"], use_threads=False)
            .aggregate([("value", "list")])
        )
        for keys, cells in zip(
            groups.drop_columns("value_list").to_pylist(), groups["value_list"], strict=True
        ):
            context = Context(keys["unit"] or "", keys["specimen"] or "", is_given)
            kept = self[keys["code"] or ""].setdefault(context, [])
            if len(kept) < _SAMPLE_SIZE:
                filled = cells.values.drop_null()
                # Spread out, because an export's first rows may all be one patient's.
                kept += filled[:: 1 + len(filled) // _SAMPLE_SIZE].to_pylist()


def holds_what_is_given(file: str, name: str, table: TableMap) -> bool:
    """Whether a table lists drugs, fluids or transfusions, going by its names."""
    columns = (*table.columns_of("code"), *table.columns_of("value"))
    return any(_GIVEN_IN_TABLE.search(text.lower()) for text in (file.rpartition("/")[2], name)) or any(
        _GIVEN_IN_COLUMN.search(name_key(column)) for column in columns
    )


class Doubt(NamedTuple):
    why: str
    is_masked: bool = False
    """True if it is the variable in another unit, so plainly that such values are all masked."""


def doubt(variable: Mapped, sample: Sample, named_unit: str | None = None) -> Doubt | None:
    """Why a code's rows are not this variable's, or None if they agree. `named_unit` is in the code's own name.

    One context that agrees is enough, since rows in a unit or specimen that does not fit are never used.
    """
    found = [
        _doubt(variable, context._replace(unit=named_unit or context.unit), cells)
        for context, cells in sample.items()
    ]
    if _GIVEN in found:
        return _GIVEN
    doubts = [each for each in found if each]
    return max(doubts, key=lambda each: each.is_masked) if doubts and len(doubts) == len(found) else None


_GIVEN = Doubt("it stands in a table of drugs or fluids, with no unit")


def _doubt(variable: Mapped, context: Context, cells: Sequence[str]) -> Doubt | None:
    entry = variable.entry
    if variable.is_flag:
        is_level = is_unit(context.unit) and conversion(context.unit, "mg/dL", "") and not context.is_given
        return Doubt(f"its unit is {context.unit!r}, that of a level in blood") if is_level else None
    if not (scale := variable.conversion(context.unit)):
        return Doubt(f"its unit is {context.unit!r}, which is not one of {entry.unit}")
    if variable.lacks_weight(context.unit):
        scale = scale[0] / _USUAL_WEIGHT_KG, 0
    may_be_given = entry.group in (*CLINICIANS_ACTIONS, "static") or entry.name in ("urine", "weight")
    if context.is_given and not context.unit and not may_be_given:
        return _GIVEN
    if any(cell.casefold() in variable.words for cell in cells):
        return None
    # Which decimal mark 1,234 has is settled later, so either will do.
    doubts = [
        _of_numbers(variable, _numbers(variable, cells, mark) * scale[0] + scale[1], bool(context.unit))
        for mark in ("point", "comma")
    ]
    return doubts[0] if all(doubts) else None


def _numbers(variable: Mapped, cells: Sequence[str], mark: str) -> NDArray[np.float64]:
    read = read_values(pa.array(cells, pa.string()), lambda: mark)
    is_pair = ~np.isnan(read.numbers[:, 1])
    numbers = np.where(is_pair, read.numbers[:, variable.part or 0], read.numbers[:, 0])
    for number, unit in enumerate(read.units):  # as in 98.6 F
        scale, shift = variable.conversion(unit) or (np.nan, 0)
        numbers = np.where(read.unit == number, numbers * scale + shift, numbers)
    numbers = numbers[~np.isnan(numbers)]
    return np.where(numbers > 1, numbers / 100, numbers) if variable.fraction_or_percent else numbers


def _of_numbers(variable: Mapped, numbers: NDArray[np.float64], has_unit: bool) -> Doubt | None:
    entry = variable.entry
    if not len(numbers):
        return Doubt("it has no numbers")

    def fit(values: NDArray[np.float64]) -> NDArray[np.bool_]:
        return (values >= entry.low) & (values <= entry.high)

    if fit(numbers).mean() < 0.5:
        for other in entry.other_units:
            if (converted := fit(numbers * other.scale + other.shift)).mean() > 0.5:
                return Doubt(f"its values look like {other.name}", not (converted & fit(numbers)).any())
        return Doubt(f"most of its values are not from {entry.low:g} to {entry.high:g} {entry.unit}")
    low, high = _MEDIANS.get(entry.name, (-np.inf, np.inf))
    is_judged = len(numbers) >= _ENOUGH_FOR_A_MEDIAN and (not has_unit or entry.name in _WITH_A_TWIN)
    if is_judged and not low <= np.median(numbers) <= high:
        return Doubt(f"its values are unusual in {entry.unit}")
    return None


def names_nothing(text: str) -> bool:
    """Whether a name is a placeholder such as N/A. NA alone may be sodium."""
    return text.strip().lower() in UNKNOWN_WORDS - {"na"}


def resemblances(text: str) -> Iterator[tuple[str, str | None]]:
    """The built-in variables that a code or description is named like, each with the unit in that name.

    >>> list(resemblances("Kreatinin [mg/dL]")), list(resemblances("Fentanyl (mcg/hr)"))
    ([('creatinine', 'mg/dL')], [])
    """
    text = text[:200]
    if names_nothing(text):
        return
    units = [part for part in re.findall(r"[^\s()\[\]]+", text)[1:] if is_unit(part) or "/" in part]
    for unit in units:
        text = re.sub(rf"(?<=[\s(\[]){re.escape(unit)}(?![^\s)\]])", "", text)
    words = [word for word in map(name_key, re.split(r"[\W_]+", text)) if word]
    telling = [word for word in words if word not in _FILLERS and not word.isdigit()]
    # Two letters among other words are more often a unit than a name.
    alone = {
        _NAMES[word]: word for word in telling if word in _NAMES and (len(word) > 2 or len(telling) == 1)
    }
    keys = [
        *get_close_matches("".join(words), _NAMES, n=1, cutoff=0.8),
        *(first + second for first, second in pairwise(words)),
        *(alone.values() if len(alone) == 1 else ()),  # sodium chloride is neither
    ]
    others = _ANOTHER_THING.findall(" ".join(words))
    for key in dict.fromkeys(keys):
        if key in _NAMES and all(word in key for word in others):
            yield _NAMES[key], units[0] if units else None


def suggestion(
    alike: Sequence[tuple[str, str | None]], sample: Sample, variables: Mapping[str, Mapped]
) -> str | None:
    """The first of a code's `resemblances` that its rows agree with."""
    doubts = ((name, doubt(variables[name], sample, unit)) for name, unit in alike)
    return next((name for name, found in doubts if not found), None)
