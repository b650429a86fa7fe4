"""Dates and times as people write them.

Text that lacks a day, a month or a year, such as 08:15 or 2026-04, is no date. A year of two digits lies
between 1969 and 2068. That settles it for a time of care, but not for a birth.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wardflow.tabular.numbers import plain_numbers

DAY_S = 86_400
Floats = NDArray[np.float64]

_MONTHS = pa.array(["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"])
_PATTERN = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<a>\d{4}|\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<mark>[-/. ]) *"
    r"(?P<b>\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]+(?P<c>\d{4}|\d{1,2})"
    r"(?:[t ,_:]+(?P<hour>\d{1,2})[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,]\d+)?)?\s*(?P<half>am|pm)?"
    r"\s*(?P<zone>z|utc|gmt)?\s*(?:(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?)?$"
)
_REWRITES = (
    (r"^(\d{4})(\d\d)(\d\d)[t ]?(\d\d)(\d\d)(\d\d)?", r"\1-\2-\3 \4:\5:\6"),
    (r"^(\d{4})(\d\d)(\d\d)", r"\1-\2-\3"),
    (r"^(\d{1,2})([a-z]{3})(\d{4})", r"\1-\2-\3"),
    (r"^(\d{1,2}:\d\d(?::\d\d)?(?: ?[ap]m)?),? (.+)$", r"\2 \1"),
    (r"^(.+) (\d\d:\d\d:\d\d) (\d{4})$", r"\1 \3 \2"),
    (r":$", ""),
)
SERIAL_DATE = r"^[1-7]\d{4}([.,]\d+)?$"
"""A spreadsheet's count of days, from 1927 to 2119. As hours it would be a stay of over a year."""
_SERIAL_1970 = 25_569


class Dates(NamedTuple):
    wall_s: Floats  # since 1970 on the writer's own clock; NaN for what is no date
    is_date: NDArray[np.bool_]  # with no time of day
    offset_s: Floats  # from UTC; NaN if none is written


def read_dates(words: pa.Array, date_order: Callable[[], str], *, serials: bool = True) -> Dates:
    """`date_order` gives day-first or month-first, and is asked only if some date needs it.

    A date with dots is day-first. With `serials`, a number of five digits is a spreadsheet's count of days.

    >>> read_dates(pa.array(["02/01/70 00:01", "25570", "08:15"]), lambda: "day-first").wall_s.tolist()
    [86460.0, 86400.0, nan]
    """
    wall_s, is_date, offset_s = _wall_clock(words, date_order)
    if serials and len(rest := np.flatnonzero(np.isnan(wall_s))):
        wall_s[rest], is_date[rest] = _serial_dates(words.take(rest))
    return Dates(wall_s, is_date, offset_s)


def has_short_year(words: pa.Array) -> NDArray[np.bool_]:
    """Whether each is a date whose year has two digits."""
    short = r"(?i)^(?:[a-z]+,? )?(?:\d{1,2}[a-z]{0,2}|[a-z]+)[-/. ]+\w+[-/., ]+\d\d(?:\D|$)"
    year_last = pc.match_substring_regex(words, r":\d\d \d{4}$")
    return (
        pc.and_not(pc.match_substring_regex(words, short), year_last)
        .fill_null(False)
        .to_numpy(zero_copy_only=False)
    )


def date_orders(words: pa.Array) -> set[str]:
    """The orders that some of these dates leave no doubt about."""
    parts = pc.extract_regex(words, r"^(?P<a>\d{1,2})[-/ ](?P<b>\d{1,2})[-/ ]\d").drop_null()
    first, second = (plain_numbers(parts.field(name)) for name in "ab")
    shown = {
        "day-first": (first > 12) & (first <= 31) & (second <= 12),
        "month-first": (second > 12) & (second <= 31) & (first <= 12),
    }
    return {order for order, where in shown.items() if where.any()}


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
    days = plain_numbers(serials) - _SERIAL_1970
    # Five decimals miss a whole minute by up to a second, which could move a value into the next hour.
    exact_s, minute_s = days * DAY_S, np.round(days * DAY_S / 60) * 60
    return np.where(np.abs(exact_s - minute_s) < 0.9, minute_s, np.round(exact_s)), days == np.floor(days)


def _any_spelling(text: pa.Array, date_order: Callable[[], str]) -> tuple[Floats, NDArray[np.bool_], Floats]:
    if pc.match_substring_regex(text, r"^(\d{8}|\d{1,2}[a-z]{3}\d|\d{1,2}:)|:\d\d \d{4}$").true_count:
        for pattern, replacement in _REWRITES:
            text = pc.replace_substring_regex(text, pattern, replacement)
    found = pc.extract_regex(text, _PATTERN)
    part = {name: pc.struct_field(found, name).fill_null("") for name in re.findall(r"<(\w+)>", _PATTERN)}
    hour, minute, second, zone_hour, zone_minute = (
        np.nan_to_num(plain_numbers(part[name]))
        for name in ("hour", "minute", "second", "zone_hour", "zone_minute")
    )
    hour[(hour > 12) & _is(part["half"], "am")] = np.nan
    hour = np.where(_is(part["half"], ""), hour, hour % 12 + 12 * _is(part["half"], "pm"))
    clock_s = hour * 3600 + minute * 60 + second
    clock_s[(clock_s > DAY_S) | (minute > 59) | (second > 60)] = np.nan
    offset_s = (zone_hour * 3600 + zone_minute * 60) * np.where(_is(part["sign"], "-"), -1, 1)
    offset_s[_is(part["sign"], "") & _is(part["zone"], "")] = np.nan
    return _days(part, date_order) * DAY_S + clock_s, _is(part["hour"], ""), offset_s


def _days(part: dict[str, pa.Array], date_order: Callable[[], str]) -> Floats:
    a, b, c = (plain_numbers(part[name]) for name in "abc")
    a_name, b_name = (_floats(pc.index_in(pc.utf8_slice_codeunits(part[n], 0, 3), _MONTHS)) + 1 for n in "ab")
    year_first = a > 31
    month_first = ~np.isnan(a_name)
    either_way = ~year_first & ~np.isnan(a + b) & ~_is(part["mark"], ".")
    if (either_way & (a != b)).any() and date_order() == "month-first":
        month_first |= either_way
    a, b = np.fmax(a, a_name), np.fmax(b, b_name)
    year = np.where(year_first, a, c)
    year[~year_first & (_floats(pc.binary_length(part["c"])) == 1)] = np.nan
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
