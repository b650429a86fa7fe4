"""Scores held against a version's input contract."""

from collections.abc import Callable
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wardflow.core.parallel import spread
from wardflow.icu.config import IcuData
from wardflow.icu.grid import Grid, GridSpec
from wardflow.icu.scoring import cautions, refusal
from wardflow.icu.scoring.absent import absent_at
from wardflow.icu.scoring.charting import Charting, Inputs
from wardflow.icu.scoring.grids import as_frame, grids_of_shard, not_scored, unreadable_stays
from wardflow.icu.scoring.input_contract import InputContract
from wardflow.icu.scoring.left_out import LeftOut, read_left_out
from wardflow.icu.scoring.ward_check import Ward, signs
from wardflow.icu.sources import tables
from wardflow.icu.sources.set_aside import read_set_aside
from wardflow.tabular.columns import is_in

LOST_TIME = "a value was left out, as its time is unreadable or far from the others"
BEHIND = "this open stay ends long before the export's other open stays, so its newest risk is old"
AHEAD = "this hour lies after those of the export's other open stays"
_IN_STEP_HOURS = 2
_STAYS = pa.schema(
    [
        *(tables.STAYS.field(name) for name in ("stay_id", "patient_id", "start")),
        *(tables.COURSE.field(name) for name in ("has_stray", "start_offset_s", "is_open")),
    ]
)
_Floats = NDArray[np.float64]


def checked_scores(
    folder: Path, spec: GridSpec, score: Callable[[Grid], pa.Table], contract: InputContract, config: IcuData
) -> pd.DataFrame:
    """The bare scores with their reasons, `caution`, `patient_id` and `time`, or DataRefused.

    `score` gives a row for each prediction time of a grid, and then one for each stay that has none.
    """
    inputs, left_out = Inputs(spec), LeftOut(folder, contract.usual_losses)
    refusal.require_whole(folder, contract, config, inputs, left_out.counts)

    def check(grid: Grid) -> tuple[pa.Table, Ward]:
        charting, (site, names) = (
            Charting.of(grid),
            pd.factorize(grid.stays["site"].to_numpy(object, na_value="")),
        )
        expected = np.array([inputs.expected(absent_at(config, name)) for name in names])[site]
        scores = score(grid)

        def column(texts: cautions.Texts) -> pa.Array:
            return pa.array(
                np.append(texts[grid.predict], [None] * (len(scores) - grid.predict.sum())), pa.string()
            )

        added = {
            "not_scored": pc.coalesce(scores["not_scored"], column(cautions.withheld(charting, contract))),
            "caution": column(cautions.cautions(grid, charting, contract, expected)),
        }
        return tables.with_columns(scores, added), Ward.of(grid, charting, expected)

    def check_shard(shard: str) -> list[tuple[pa.Table, Ward]]:
        return [check(grid) for grid in grids_of_shard(folder, shard, spec, None)]

    parts = list(chain.from_iterable(spread(check_shard, tables.read_shard_names(folder))))
    unread = not_scored(unreadable_stays(folder, None))
    scores = as_frame(
        [*(part[0] for part in parts), unread.append_column("caution", pa.nulls(len(unread), pa.string()))]
    )
    stays = stays_by_id(folder)
    stay = stays.index.get_indexer(scores["stay_id"])
    hour = scores["hour"].to_numpy(float, na_value=np.nan)
    last_hour = np.full(len(stays), np.nan)
    np.fmax.at(last_hour, stay, hour)
    from_hours = {LOST_TIME: np.where(stays["has_lost_time"], last_hour, np.nan)}
    if spec.task.hourly:
        from_hours |= _out_of_step(stays, last_hour, contract.silence_hours)
    start_s = (
        np.zeros(len(stays))
        if config.source.time_unit
        else _start_s(stays) - stays["start_offset_s"].to_numpy(float)
    )
    is_present = (stays["is_open"].to_numpy() != 0) & spec.task.hourly
    from_hours |= left_out.from_hours(stays.index, start_s, np.where(is_present, last_hour, np.nan))
    if parts:
        ward = Ward.joined([part[1] for part in parts])
        found = list(signs(ward, contract))
        refusal.require_sound(folder, ward, found, contract, inputs)
        for sign in found:
            hours = from_hours.setdefault(refusal.caution_for(sign, inputs), np.full(len(stays), np.inf))
            # Readable stays come first, in the ward's order.
            hours[sign.affected] = ward.affected_from_hour(sign)
    is_withheld = scores["not_scored"].notna().to_numpy()
    texts = [scores["caution"].to_numpy(object, na_value=None)]
    texts += [cautions.where(hour >= hours[stay], text) for text, hours in from_hours.items()]
    changed = {
        "risk": np.where(is_withheld, np.nan, scores["risk"].to_numpy()),
        "alert": scores["alert"].mask(is_withheld),
        "caution": pd.array(np.where(is_withheld, np.array(None), cautions.joined(texts)), dtype="str"),
        "patient_id": stays["patient_id"].array.take(stay),
        "time": clock_times(stays, stay, hour, config.source.time_zone),
    }
    return pd.DataFrame(dict(scores.items()) | changed, copy=False)


def stays_by_id(folder: Path) -> pd.DataFrame:
    """By id, the readable stays and then the others. `is_open` is 1, 0 or NaN."""
    read = [
        tables.read_table(folder, "stays", shard, _STAYS.names) for shard in tables.read_shard_names(folder)
    ]
    aside = [{"stay_id": e.stay_id, "patient_id": e.patient_id or e.stay_id} for e in read_set_aside(folder)]
    stays = pa.concat_tables([*read, pa.Table.from_pylist(aside, _STAYS)], promote_options="default")
    is_untimed = is_in(stays["stay_id"].to_numpy(), read_left_out(folder, [tables.NO_TIME])["stay_id"])
    columns = {
        "patient_id": pd.array(stays["patient_id"], "str"),
        "start": stays["start"].to_numpy(),
        "start_offset_s": tables.numbers(stays["start_offset_s"]),
        "is_open": tables.numbers(stays["is_open"]),
        "has_lost_time": is_untimed | (tables.numbers(stays["has_stray"]) == 1),
    }
    return pd.DataFrame(columns, pd.Index(pd.array(stays["stay_id"], "str")), copy=False)


def _start_s(stays: pd.DataFrame) -> _Floats:
    """Since 1970, on the hospital's clock."""
    return (stays["start"].to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def _out_of_step(stays: pd.DataFrame, last_hour: _Floats, silence_hours: int) -> dict[str, _Floats]:
    """The hour from which each stay is behind or ahead.

    Dates may be shifted for each patient, so the export has a present only if a third of its open stays end
    together, and a sure one if two thirds do.
    """
    start_hour = np.where(stays["is_open"].to_numpy() == 1, _start_s(stays) / tables.HOUR_S, np.nan)
    ends = np.sort((start_hour + last_hour)[~np.isnan(start_hour + last_hour)])
    together = np.arange(1, len(ends) + 1) - np.searchsorted(ends, ends - _IN_STEP_HOURS)
    if not len(presents := np.flatnonzero(together >= max(3, len(ends) / 3))):
        return {}
    now_hour = ends[presents[-1]] - start_hour
    found = {BEHIND: np.where(now_hour - last_hour > silence_hours, last_hour, np.nan)}
    return found | ({AHEAD: now_hour + 1 / 60} if together[presents[-1]] >= len(ends) * 2 / 3 else {})


def clock_times(
    stays: pd.DataFrame, stay: NDArray[np.intp], hour: _Floats, zone: str | None
) -> pd.DatetimeIndex:
    """The end of each row's hour on the hospital's clock. Hours count real time, also when clocks change."""
    offset_s = stays["start_offset_s"].to_numpy(float)[stay] if zone else 0
    times = pd.DatetimeIndex(
        stays["start"].to_numpy()[stay] + (hour * tables.HOUR_S - offset_s).astype("m8[s]")
    )
    return times.tz_localize("UTC").tz_convert(zone).tz_localize(None) if zone else times
