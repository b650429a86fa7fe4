"""One time from OMOP's columns for a date, a date and time, and a time of day."""

import pyarrow as pa
import pyarrow.compute as pc

from wardflow.icu.sources.exports.presets import cells_of

DISAGREE = "the date and the datetime disagree"
"""Stands in the place of the time, which then cannot be read."""

_MIDNIGHT = r"(?i)[ T](0?0:00(:00(\.0+)?)?|12:00(:00(\.0+)?)? ?AM)$"
_CLOCK = r"(?i)(?P<clock>\d?\d:\d\d.*)$"
_NO_DAY = r"\b(0001|1899|1900)[-/]|[-/.](1899|1900)\b|^1970-01-01"  # what databases put before a bare time


def moment(table: pa.Table, prefix: str) -> pa.Array:
    """The date is required and the rest is not, so the date counts. 00:00 is kept as the export has it."""
    day = without_midnight(cells_of(table, f"{prefix}_date"))
    full = cells_of(table, f"{prefix}_datetime")
    apart = pc.abs(pc.days_between(_iso_day(day), _iso_day(full)))
    # One day apart, the two may be in different time zones.
    differs = pc.greater(apart, 1).fill_null(False)
    lacks_day = pc.and_(pc.match_substring_regex(full, _NO_DAY), day.is_valid()).fill_null(False)
    lacks_day = pc.and_not(lacks_day, pc.equal(apart, 0).fill_null(False))
    if lacks_day.true_count:
        full = pc.if_else(lacks_day, without_midnight(_joined(day, full)), full)
    full = pc.if_else(pc.and_not(differs, lacks_day), DISAGREE, full)
    if f"{prefix}_time" in table.column_names:
        lacks_clock = pc.or_(
            pc.match_substring_regex(full, _MIDNIGHT), pc.equal(full, day).fill_null(False)
        ).fill_null(True)
        clock = pc.replace_substring_regex(cells_of(table, f"{prefix}_time"), r"^(\d\d)(\d\d)$", r"\1:\2")
        full = pc.if_else(lacks_clock, pc.coalesce(_joined(day, clock), full), full)
    return pc.coalesce(full, day)


def without_midnight(times: pa.Array) -> pa.Array:
    """OMOP writes 00:00 where the time of day is not known."""
    return pc.replace_substring_regex(times, _MIDNIGHT, "")


def _joined(day: pa.Array, with_clock: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(day, pc.struct_field(pc.extract_regex(with_clock, _CLOCK), [0]), " ")


def _iso_day(times: pa.Array) -> pa.Array:
    return pc.strptime(pc.utf8_slice_codeunits(times, 0, 10), "%Y-%m-%d", "s", error_is_null=True)
