"""Times as people write them, in seconds since 1970 (UTC where the zone is known) or since admission."""

import re
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wardflow.core.errors import ConfigError, DataRefused
from wardflow.icu.config import IcuSource
from wardflow.tabular.delimited import MISSING_WORDS

DAY_S = 86_400
Floats = NDArray[np.float64]

_UNIT_S = {"seconds": 1, "minutes": 60, "hours": 3600, "days": DAY_S}
_MONTHS = pa.array(["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"])
_PATTERN = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<a>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<mark>[-/. ]) ?"
    r"(?P<b>\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]+(?P<c>\d{1,4})"
    r"(?:[t ,_:]+(?P<hour>\d{1,2})[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,]\d+)?)?\s*(?P<half>am|pm)?"
    r"\s*(?P<zone>z|utc|gmt)?\s*(?:(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?)?$"
)
_REWRITES = (
    (r"^(\d{4})(\d\d)(\d\d)[t ]?(\d\d)(\d\d)(\d\d)?", r"\1-\2-\3 \4:\5:\6"),
    (r"^(\d{4})(\d\d)(\d\d)", r"\1-\2-\3"),
    (r"^(\d{1,2})([a-z]{3})(\d{4})", r"\1-\2-\3"),
    (r":$", ""),
)
_NO_TIME = pa.array([word.lower() for word in (*MISSING_WORDS, "NaT", "infinity")])
SERIAL_DATE = r"^[1-7]\d{4}([.,]\d+)?$"
"""A spreadsheet's count of days, from 1927 to 2119. As hours it would be a stay of over a year."""
_SERIAL_1970 = 25_569
_NEVER_S = 250e9  # warehouses close an open record with the year 9999


@dataclass(frozen=True)
class Times:
    at_s: Floats  # NaN if missing or unreadable; the start of the day for a date
    day_end_s: Floats  # for a date, and for 00:00, which may be one
    is_date: NDArray[np.bool_]
    utc_offset_s: Floats
    is_elapsed: NDArray[np.bool_]  # a number since admission
    unreadable: NDArray[np.bool_]

    @property
    def known_s(self) -> Floats:
        """When the time has certainly come: for a date, the end of its day."""
        return np.where(self.is_date, self.day_end_s, self.at_s)

    def take(self, rows: NDArray[Any]) -> "Times":
        return Times(*(getattr(self, field.name)[rows] for field in fields(self)))


def date_orders(words: pa.Array) -> set[str]:
    """The orders that some of these dates leave no doubt about."""
    parts = pc.extract_regex(words, r"^(?P<a>\d{1,2})[-/ ](?P<b>\d{1,2})[-/ ]\d").drop_null()
    first, second = (_numbers(parts.field(name)) for name in "ab")
    shown = {
        "day-first": (first > 12) & (first <= 31) & (second <= 12),
        "month-first": (second > 12) & (second <= 31) & (first <= 12),
    }
    return {order for order, where in shown.items() if where.any()}


class Clock:
    """Reads the times of one source, and notices if they cannot be compared with each other."""

    def __init__(self, source: IcuSource) -> None:
        self._zone, self._unit = source.time_zone, source.time_unit
        self._with_offset = self._without_offset = False
        self.as_of_s = np.inf
        if source.as_of:
            if self._unit:
                raise ConfigError("icu.source.as_of needs dates, and this source has times since admission.")
            self.as_of_s = self.read(pa.array([source.as_of]), lambda: "", compared=False).known_s[0]

    def read(self, words: pa.Array, date_order: Callable[[], str], *, compared: bool = True) -> Times:
        """`date_order` is asked only if some date needs it."""
        wall_s, is_date, offset_s = _wall_clock(words, date_order)
        if not self._unit and len(rest := np.flatnonzero(np.isnan(wall_s))):
            wall_s[rest], is_date[rest] = _serial_dates(words.take(rest))
        has_offset, is_clock = ~np.isnan(offset_s), ~np.isnan(wall_s) & ~is_date
        if compared:
            self._note(bool((is_clock & has_offset).any()), bool((is_clock & ~has_offset).any()))
        is_never = wall_s > _NEVER_S
        wall_s[is_never] = np.nan
        at_s = np.where(has_offset, wall_s - offset_s, self._instants(wall_s))
        next_day_s = np.where(np.floor(wall_s / DAY_S) * DAY_S == wall_s, wall_s + DAY_S, np.nan)
        day_end_s = np.where(has_offset, next_day_s - offset_s, self._instants(next_day_s))
        utc_offset_s, is_elapsed = wall_s - at_s, np.zeros(len(words), dtype=bool)
        if self._unit:
            elapsed_s = np.round(_numbers(pc.replace_substring(words, ",", ".")) * _UNIT_S[self._unit])
            is_elapsed = np.abs(elapsed_s) < _NEVER_S
            at_s = np.where(is_elapsed, elapsed_s, at_s)
            is_date, day_end_s = is_date & ~is_elapsed, np.where(is_elapsed, np.nan, day_end_s)
        unreadable = np.isnan(at_s) & ~is_never
        rows = np.flatnonzero(unreadable)
        says_none = pc.is_in(pc.utf8_lower(words.take(rows)).fill_null(""), _NO_TIME)
        unreadable[rows] = ~says_none.to_numpy(zero_copy_only=False)
        return Times(at_s, day_end_s, is_date & ~np.isnan(at_s), utc_offset_s, is_elapsed, unreadable)

    @property
    def dates_lack_zone(self) -> bool:
        """Whether times carry offsets while dates, which cannot, were read as UTC."""
        return self._with_offset and not self._zone

    def _note(self, with_offset: bool, without_offset: bool) -> None:
        self._with_offset |= with_offset
        self._without_offset |= without_offset
        if self._with_offset and self._without_offset and not self._zone:
            raise DataRefused("Some times have a UTC offset and some have none. Set icu.source.time_zone.")

    def _instants(self, wall_s: Floats) -> Floats:
        """The repeated autumn hour is taken as the later one, so that nothing is known before its time."""
        if not self._zone:
            return wall_s
        known = (wall_s > -9e9) & (wall_s < _NEVER_S)
        wall = pd.DatetimeIndex(wall_s[known].astype("int64").astype("datetime64[s]"))
        local = wall.tz_localize(
            self._zone, ambiguous=np.zeros(len(wall), bool), nonexistent=pd.Timedelta(hours=1)
        )
        instants = wall_s.copy()
        instants[known] = local.as_unit("s").asi8
        return instants


def _wall_clock(words: pa.Array, date_order: Callable[[], str]) -> tuple[Floats, NDArray[np.bool_], Floats]:
    """The time as written, whether it is a date alone, and its UTC offset or NaN."""
    try:
        words.slice(0, 100).cast(pa.timestamp("us"))  # failing on all of them is slow
        microseconds = words.cast(pa.timestamp("us")).cast(pa.int64())
        wall_s = np.floor(_floats(microseconds.cast(pa.float64(), safe=False)) / 1e6)
        return wall_s, _floats(pc.binary_length(words)) <= 10, np.full(len(words), np.nan)
    except pa.ArrowInvalid:
        encoded = words.fill_null("").dictionary_encode()
    wall_s, is_date, offset_s = _any_spelling(pc.utf8_lower(encoded.dictionary), date_order)
    position = encoded.indices.to_numpy()
    return wall_s[position], is_date[position], offset_s[position]


def _serial_dates(words: pa.Array) -> tuple[Floats, NDArray[np.bool_]]:
    """The time of each serial date or NaN, and whether it is a date alone."""
    serials = pc.if_else(pc.match_substring_regex(words, SERIAL_DATE), words, None)
    days = _numbers(pc.replace_substring(serials, ",", ".")) - _SERIAL_1970
    # Five decimals miss a whole minute by up to a second, which could move a value into the next hour.
    exact_s, minute_s = days * DAY_S, np.round(days * DAY_S / 60) * 60
    return np.where(np.abs(exact_s - minute_s) < 0.9, minute_s, np.round(exact_s)), days == np.floor(days)


def _any_spelling(text: pa.Array, date_order: Callable[[], str]) -> tuple[Floats, NDArray[np.bool_], Floats]:
    if pc.match_substring_regex(text, r"^(\d{8}|\d{1,2}[a-z]{3}\d)").true_count:
        for pattern, replacement in _REWRITES:
            text = pc.replace_substring_regex(text, pattern, replacement)
    found = pc.extract_regex(text, _PATTERN)
    part = {name: pc.struct_field(found, name).fill_null("") for name in re.findall(r"<(\w+)>", _PATTERN)}
    hour, minute, second, zone_hour, zone_minute = (
        np.nan_to_num(_numbers(part[name]))
        for name in ("hour", "minute", "second", "zone_hour", "zone_minute")
    )
    hour = np.where(_is(part["half"], ""), hour, hour % 12 + 12 * _is(part["half"], "pm"))
    clock_s = hour * 3600 + minute * 60 + second
    clock_s[(clock_s > DAY_S) | (minute > 59) | (second > 60)] = np.nan
    offset_s = (zone_hour * 3600 + zone_minute * 60) * np.where(_is(part["sign"], "-"), -1, 1)
    offset_s[_is(part["sign"], "") & _is(part["zone"], "")] = np.nan
    return _days(part, date_order) * DAY_S + clock_s, _is(part["hour"], ""), offset_s


def _days(part: dict[str, pa.Array], date_order: Callable[[], str]) -> Floats:
    a, b, c = (_numbers(part[name]) for name in "abc")
    a_name, b_name = (_floats(pc.index_in(pc.utf8_slice_codeunits(part[n], 0, 3), _MONTHS)) + 1 for n in "ab")
    year_first = a > 31
    month_first = ~np.isnan(a_name)
    either_way = ~year_first & ~np.isnan(a + b) & ~_is(part["mark"], ".")
    if (either_way & (a != b)).any() and date_order() == "month-first":
        month_first |= either_way
    a, b = np.fmax(a, a_name), np.fmax(b, b_name)
    year = np.where(year_first, a, c)
    year = np.where(year < 100, year + np.where(year < 69, 2000, 1900), year)
    month, day = np.where(month_first, a, b), np.select([year_first, month_first], [c, b], a)
    months = np.nan_to_num((year - 1970) * 12 + month - 1).astype("int64").astype("datetime64[M]")
    first, following = (
        start.astype("datetime64[D]").astype(float) for start in (months, months + np.timedelta64(1, "M"))
    )
    return np.where(
        (month >= 1) & (month <= 12) & (day >= 1) & (first + day <= following) & (year > 0),
        first + day - 1,
        np.nan,
    )


def _is(cells: pa.Array, text: str) -> NDArray[np.bool_]:
    return pc.equal(cells, text).to_numpy(zero_copy_only=False)


def _floats(array: pa.Array) -> Floats:
    return array.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)


def _numbers(cells: pa.Array) -> Floats:
    encoded = cells.fill_null("").dictionary_encode()
    is_number = pc.match_substring_regex(encoded.dictionary, r"^-?\d+(\.\d*)?$")
    return _floats(pc.if_else(is_number, encoded.dictionary, None))[encoded.indices.to_numpy()]
