"""An export's times, in seconds since 1970 (UTC where the zone is known) or since admission."""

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
from wardflow.tabular.cells import MISSING_WORDS
from wardflow.tabular.dates import DAY_S, Floats, read_dates
from wardflow.tabular.numbers import plain_numbers

_UNIT_S = {"milliseconds": 1e-3, "seconds": 1, "minutes": 60, "hours": 3600, "days": DAY_S}
_NO_TIME = pa.array([word.lower() for word in (*MISSING_WORDS, "NaT", "infinity")])
_NEVER_S = 250e9  # warehouses close an open record with the year 9999


@dataclass(frozen=True)
class Times:
    at_s: Floats  # NaN if missing or unreadable; the start of the day for a date
    day_end_s: Floats  # for a date, and for 00:00, which may be one
    is_date: NDArray[np.bool_]
    utc_offset_s: Floats
    is_elapsed: NDArray[np.bool_]  # a number since admission
    unreadable: NDArray[np.bool_]

    @classmethod
    def missing(cls, count: int) -> "Times":
        at_s, day_end_s, utc_offset_s = np.full((3, count), np.nan)
        is_date, is_elapsed, unreadable = np.zeros((3, count), dtype=bool)
        return cls(at_s, day_end_s, is_date, utc_offset_s, is_elapsed, unreadable)

    @property
    def known_s(self) -> Floats:
        """When the time has certainly come: for a date, the end of its day."""
        return np.where(self.is_date, self.day_end_s, self.at_s)

    def take(self, rows: NDArray[Any]) -> "Times":
        return Times(*(getattr(self, field.name)[rows] for field in fields(self)))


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
        wall_s, is_date, offset_s = read_dates(words, date_order, serials=not self._unit)
        has_offset, is_clock = ~np.isnan(offset_s), ~np.isnan(wall_s) & ~is_date
        if compared:
            self._note(bool((is_clock & has_offset).any()), bool((is_clock & ~has_offset).any()))
        is_never = wall_s > _NEVER_S
        wall_s[is_never] = np.nan
        at_s = np.where(has_offset, wall_s - offset_s, self._instants(wall_s))
        next_day_s = np.where(np.floor(wall_s / DAY_S) * DAY_S == wall_s, wall_s + DAY_S, np.nan)
        day_end_s = np.where(has_offset, next_day_s - offset_s, self._instants(next_day_s))
        if self._zone and has_offset.any():  # days are the zone's, in whichever offset a time is written
            wall_s = np.where(has_offset, self._wall(at_s), wall_s)
            is_midnight = has_offset & (wall_s % DAY_S == 0)
            day_end_s[is_midnight] = self._instants(wall_s[is_midnight] + DAY_S)
        utc_offset_s, is_elapsed = wall_s - at_s, np.zeros(len(words), dtype=bool)
        if self._unit:
            elapsed_s = np.round(plain_numbers(words) * _UNIT_S[self._unit])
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

    def _wall(self, at_s: Floats) -> Floats:
        """What the zone's clocks showed at these instants."""
        known = (at_s > -9e9) & (at_s < _NEVER_S)
        instants = pd.DatetimeIndex(at_s[known].astype("int64").astype("datetime64[s]"), tz="UTC")
        wall_s = at_s.copy()
        wall_s[known] += instants.tz_convert(self._zone).tz_localize(None).as_unit("s").asi8 - instants.asi8
        return wall_s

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
