"""An event's number in its variable's unit, or its category, or the reason that it has neither."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wardflow.icu.data.masking import REASONS, USABLE
from wardflow.icu.sources.drugs import may_be_running
from wardflow.icu.sources.exports.reader import Batch, Words
from wardflow.icu.sources.exports.readings import PER_PATIENT
from wardflow.icu.sources.exports.values import COMPARATORS
from wardflow.icu.sources.exports.variable_kinds import VariableKinds
from wardflow.icu.sources.tables import (
    RECORDED_ABSENT,
    UNKNOWN_UNIT,
    UNPARSEABLE,
)
from wardflow.icu.sources.units import unit_key
from wardflow.icu.sources.variables import Match

_Ints = NDArray[np.integer]


class ValueReader:
    def __init__(self, kinds: VariableKinds, unknown_units: Counter[tuple[str, str]]) -> None:
        """`unknown_units` is filled with how often each variable comes in each."""
        self._kinds, self._variables, self._unknown_units = kinds, kinds.variables, unknown_units

    def read(
        self, batch: Batch, variable: _Ints, code: _Ints, matches: list[Match], shares_code: NDArray[np.bool_]
    ) -> dict[str, Any]:
        """`code` is each row's position among `matches`. With `shares_code`, its code has several variables."""
        value, text, absent = (batch.words(role) for role in ("value", "text", "absent"))
        words = pa.concat_arrays([value.distinct, text.distinct])
        readings, in_text = batch.values(Words(words, value.position)), text.position + len(value.distinct)
        is_category, is_flag = self._kinds.is_categorical[variable], self._kinds.is_flag[variable]
        has_number = ~np.isnan(readings.numbers[:, 0])
        prefers_text = is_category | ~has_number[value.position] | (readings.comparator[in_text] >= 0)
        word = np.where(
            prefers_text & (readings.is_filled[in_text] | (is_category & text.is_filled)),
            in_text,
            value.position,
        )
        part = self._kinds.part[variable]
        is_split = ~np.isnan(readings.numbers[word, 1])
        number = readings.numbers[word, np.where(is_split | shares_code, np.maximum(part, 0), 0)]
        number[is_split & (part < 0)] = np.nan
        is_filled = readings.is_filled[word] & ~(np.isnan(number) & has_number[word] & (part == 2))
        is_filled |= is_category & words.is_valid().to_numpy(zero_copy_only=False)[word]
        units = batch.words("unit")
        has_unit = (readings.unit[word] >= 0) & ~self._is_marked(
            variable, readings.unit[word], readings.units
        )
        unit = np.where(has_unit, readings.unit[word] + len(units.distinct), units.position)
        unit_names = [*units.distinct.fill_null("").to_pylist(), *readings.units]
        is_stopped = self._kinds.is_interval[variable] & (
            number == 0
        )  # a rate of 0 is not running, in any unit
        is_numeric = ~is_category & ~is_flag & (variable >= 0)
        number, unknown_unit, lacks_weight = self._in_own_units(
            np.where(is_numeric & ~is_stopped, number, np.nan), code, matches, unit, unit_names
        )
        number[is_stopped] = 0
        self._read_words(number, is_filled, variable, word, words)
        is_stopped = self._kinds.is_interval[variable] & (number == 0)
        is_unclear = is_filled & np.isnan(number) & self._kinds.is_vasopressor[variable]
        asked = np.unique(word[is_unclear])
        is_unclear &= ~np.isin(word, asked[[may_be_running(text) for text in words.take(asked).to_pylist()]])
        is_absent = absent.is_filled & ~is_filled & ~is_flag
        reason = np.select(
            [is_absent, unknown_unit, (is_numeric & is_filled & np.isnan(number)) | is_unclear],
            [REASONS.index(name) for name in (RECORDED_ABSENT, UNKNOWN_UNIT, UNPARSEABLE)],
            USABLE,
        )
        stated = batch.words("comparator")
        comparator = (
            pc.index_in(stated.distinct, pa.array(COMPARATORS)).fill_null(-1).to_numpy()[stated.position]
        )
        category = np.select(
            [is_absent, is_category, lacks_weight],
            [absent.position + len(words) + 1, word, len(words)],
            len(words) - 1,
        )
        with np.errstate(over="ignore"):  # too large becomes infinite, which no range holds
            number = np.where(is_flag & ~is_unclear, ~is_stopped, number).astype(np.float32)
        return {
            "number": number,
            "reason": reason,
            "comparator": np.where(comparator >= 0, comparator, readings.comparator[word]),
            "category": pa.concat_arrays([words, pa.array([PER_PATIENT]), absent.distinct]).take(category),
            "text": pa.DictionaryArray.from_arrays(word, words.fill_null("")),
            "is_empty": ~is_filled & ~is_flag & ~is_absent,
        }

    def _is_marked(self, variable: _Ints, unit: _Ints, units: list[str]) -> NDArray[np.bool_]:
        """The rows in which H or L after the number means high or low. Beside a vital sign, L may be of oxygen."""
        is_marked = np.zeros(len(variable), dtype=bool)
        for position, name in enumerate(map(unit_key, units)):
            if name in ("h", "l"):
                marks = (
                    not v.conversion(name) and (name == "h" or v.entry.group == "lab")
                    for v in self._variables
                )
                is_marked |= (unit == position) & np.array([*marks, False])[variable]
        return is_marked

    def _in_own_units(
        self, number: NDArray[np.float64], code: _Ints, matches: list[Match], unit: _Ints, units: list[str]
    ) -> tuple[NDArray[np.float64], NDArray[np.bool_], NDArray[np.bool_]]:
        """The numbers, those whose unit is unknown, and those that are yet to be divided by the weight."""
        pair, pairs = pd.factorize(code.astype(np.int64) * len(units) + unit)
        counts = np.bincount(pair[~np.isnan(number)], minlength=len(pairs))
        scale, shift, percent = np.ones(len(pairs)), np.zeros(len(pairs)), np.zeros(len(pairs))
        lacks_weight = np.zeros(len(pairs), dtype=bool)
        for position in np.flatnonzero(counts):
            match = matches[pairs[position] // len(units)]
            variable, name = (
                self._variables[match.variable],
                match.unit or units[pairs[position] % len(units)],
            )
            scale[position], shift[position] = variable.conversion(name) or (np.nan, np.nan)
            percent[position] = variable.fraction_or_percent * (100 if variable.entry.unit == "%" else 1)
            lacks_weight[position] = variable.lacks_weight(name)
            if np.isnan(scale[position]):
                self._unknown_units[variable.name, name[:40]] += int(counts[position])
        converted = number * scale[pair] + shift[pair]
        if percent.any():
            converted = np.where(
                percent[pair] > 0,
                np.where(converted > 1, converted / 100, converted) * percent[pair],
                converted,
            )
        return converted, np.isnan(scale[pair]) & ~np.isnan(number), lacks_weight[pair] & ~np.isnan(number)

    def _read_words(
        self,
        number: NDArray[np.float64],
        is_filled: NDArray[np.bool_],
        variable: _Ints,
        word: _Ints,
        words: pa.Array,
    ) -> None:
        """Put in the numbers that words stand for. A word for NaN, like `unknown`, is no value and no fault."""
        for position in np.flatnonzero(np.bincount(variable + 1)[1:]).tolist():
            if meanings := self._variables[position].words:
                rows = np.flatnonzero(variable == position)
                found = (
                    pc.index_in(pc.utf8_lower(words), pa.array(meanings)).fill_null(-1).to_numpy()[word[rows]]
                )
                rows, found = rows[found >= 0], found[found >= 0]
                number[rows] = np.array(list(meanings.values()))[found]
                is_filled[rows] = ~np.isnan(number[rows])
