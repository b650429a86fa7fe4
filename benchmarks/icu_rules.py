"""CPU seconds to label made-up stays with each built-in outcome, and to derive their SOFA.

    python benchmarks/icu_rules.py [--stays 7500 30000]

A stay lasts 72 hours on average, with hourly pressures and urine, four-hourly GCS and ventilator settings, labs twice
a day, and for some an infusion, cultures and antibiotics. The time includes reading the ingested shards.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from wardflow.icu.config import IcuData
from wardflow.icu.data.spec import book_for, derived_columns
from wardflow.icu.outcomes.surroundings import Surroundings
from wardflow.icu.rules.built_in import OUTCOMES as BUILT_IN
from wardflow.icu.rules.derive import derived_events
from wardflow.icu.sources import tables
from wardflow.icu.sources.catalog import format_of
from wardflow.icu.sources.tables import COURSE, EVENTS, HOUR_S, OUTCOMES, STAYS, Tables, build_table, coded

STAYS_PER_SHARD = 2500
# Hours between values, the share of stays that have any, the median, and the spread of its logarithm.
CHARTED = {
    "heart_rate": (1, 1, 85, 0.15), "map": (1, 0.5, 80, 0.1), "map_cuff": (1, 1, 80, 0.1), "urine": (1, 1, 60, 0.6),
    "gcs": (4, 1, 13, 0.1), "fio2": (4, 0.5, 0.45, 0.2), "ventilated": (4, 0.4, 1, 0), "pao2": (8, 0.5, 110, 0.3),
    "platelets": (12, 1, 200, 0.4), "creatinine": (12, 1, 1, 0.2), "bilirubin_total": (24, 0.5, 0.8, 0.6),
    "lactate": (12, 0.6, 1.7, 0.4), "weight": (24, 0.9, 80, 0.02), "culture": (36, 0.6, 1, 0),
    "antibiotic": (8, 0.5, 1, 0), "norepinephrine": (2, 0.25, 0.1, 0.5), "vasopressor": (2, 0.25, 1, 0),
}  # fmt: skip


def shard(first: int, count: int) -> Tables:
    random, ids = np.random.default_rng(first), [str(first + number) for number in range(count)]
    end_s = (random.gamma(2, 36, count) * HOUR_S).astype(np.int64)
    start = np.datetime64("2020-01-01", "us") + (first + np.arange(count)) * np.timedelta64(1, "h")
    stays = build_table(
        STAYS, count, stay_id=ids, patient_id=ids, start=start, start_s=0 * end_s, end_s=end_s
    )
    back_s = np.where(random.random(count) < 0.1, end_s + 100 * HOUR_S, np.nan)
    course = build_table(COURSE, count, is_open=np.zeros(count, bool), next_stay_s=back_s)
    stays = tables.with_columns(
        stays, {name: course[name] for name in COURSE.names} | {"age": pa.repeat(60.0, count)}
    )
    parts = []
    for number, (hours, share, median, spread) in enumerate(CHARTED.values()):
        stay = np.repeat(np.arange(count), end_s // (hours * HOUR_S) * (random.random(count) < share))
        position = np.arange(len(stay)) - np.searchsorted(stay, stay) + random.uniform(0, 0.5, len(stay))
        time_s = (position * hours * HOUR_S).astype(np.int64)
        parts.append(
            build_table(
                EVENTS,
                len(stay),
                stay_id=coded(stay, ids),
                measured_s=time_s,
                end_s=time_s + hours * HOUR_S,
                variable=coded(np.full(len(stay), number), list(CHARTED)),
                number=(median * random.lognormal(0, spread, len(stay))).astype(np.float32),
            )
        )
    events = pa.concat_tables(parts).unify_dictionaries().combine_chunks()
    return Tables(stays, events, build_table(OUTCOMES, count, stay_id=ids))


def label(outcome: str, folder: Path) -> str:
    config = IcuData.model_validate({"source": {"format": "table"}, "task": {"outcome": outcome}})
    form, around = format_of(config.source), Surroundings.read(folder, config.task, book_for(config))
    labels = [
        tables.numbers(form.labelled(around.added_to(part), config).outcomes["label"])
        for _, part in tables.read_tables(folder)
    ]
    return f"{np.nanmean(np.concatenate(labels)):.0%} have it"


def derive(folder: Path) -> str:
    columns = derived_columns(IcuData.model_validate({"source": {"format": "table"}}))
    return f"{sum(len(derived_events(part, columns)[0]) for _, part in tables.read_tables(folder)):,} hours"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stays", type=int, nargs="+", default=[7500, 30000])
    work: dict[str, Callable[[Path], str]] = {name: partial(label, name) for name in BUILT_IN}
    for stays in parser.parse_args().stays:
        with tempfile.TemporaryDirectory() as name:
            folder, firsts, values = Path(name), range(0, stays, STAYS_PER_SHARD), 0
            for first in firsts:
                part = shard(first, min(STAYS_PER_SHARD, stays - first))
                tables.write_tables(folder, str(first), part)
                values += len(part.events)
            tables.write_shard_names(folder, list(map(str, firsts)))
            print(f"{stays:,} stays, {values:,} values")
            for title, job in (work | {"sofa, every hour": derive}).items():
                began = time.process_time()
                found = job(folder)
                print(f"  {title}: {time.process_time() - began:.1f} s ({found})")


if __name__ == "__main__":
    main()
