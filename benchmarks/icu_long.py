"""Wall time and peak memory to ingest and validate a long table, beside loading it with pandas.

    python benchmarks/icu_long.py DIR [--rows 20000000]

DIR gets a made-up export, unless it has one: shuffled rows with local codes, units, a key and two times.
The baseline only loads it: `pandas.read_csv` with the times parsed. Each side runs in a process of its own.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv as pacsv

ROWS_PER_STAY = 400
STAY_S = 72 * 3600
# Code, unit, mean and spread.
CODES = [
    ("HR", "bpm", 85, 15), ("SpO2", "%", 94, 2), ("Temp", "°F", 98.6, 1), ("SBP", "mmHg", 120, 18),
    ("DBP", "mmHg", 65, 10), ("MAP", "kPa", 11, 1.5), ("Resp", "/min", 18, 4), ("Glucose", "mmol/L", 8, 1.5),
    ("Creatinine", "umol/L", 110, 25), ("BED_ANGLE", "deg", 30, 5),
]  # fmt: skip


def write_export(folder: Path, rows: int) -> None:
    random, stays = np.random.default_rng(0), rows // ROWS_PER_STAY
    ids = pa.array([f"{number:08d}" for number in range(stays)])
    start = np.datetime64("2020-01-01T00:00:00") + np.arange(stays) * np.timedelta64(1800, "s")
    listed = {
        "stay_id": ids,
        "patient_id": ids,
        "intime": start,
        "outtime": start + np.timedelta64(STAY_S, "s"),
    }
    listed |= {"age": random.integers(18, 95, stays), "outcome": random.integers(0, 2, stays)}
    folder.mkdir(parents=True, exist_ok=True)
    pacsv.write_csv(pa.table(listed), folder / "stays.csv")
    codes, units, mean, spread = zip(*CODES, strict=True)
    with (folder / "events.csv").open("wb") as file:
        for first in range(0, rows, 1_000_000):
            size = min(1_000_000, rows - first)
            stay, code = random.integers(0, stays, size), random.integers(0, len(CODES), size)
            measured = start[stay] + random.integers(0, STAY_S, size).astype("timedelta64[s]")
            events = {
                "event_id": first + np.arange(size),
                "stay_id": ids.take(stay),
                "charttime": measured,
                "storetime": measured + random.integers(0, 3600, size).astype("timedelta64[s]"),
                "code": pa.array(codes).take(code),
                "value": random.normal(np.array(mean)[code], np.array(spread)[code]).round(1),
                "unit": pa.array(units).take(code),
            }
            pacsv.write_csv(
                pa.table(events), file, pacsv.WriteOptions(include_header=first == 0, quoting_style="none")
            )


def with_wardflow(folder: Path) -> None:
    from wardflow.core.forgotten import Forgotten
    from wardflow.core.manifest import Source
    from wardflow.core.store import Store
    from wardflow.icu.config import IcuData
    from wardflow.icu.data.validate import validate
    from wardflow.icu.sources.catalog import format_of

    events = {"stay": "stay_id", "time": "charttime", "available": "storetime", "key": "event_id"}
    stays = {"stay": "stay_id", "patient": "patient_id", "start": "intime", "end": "outtime"}
    tables = {
        "events": {"columns": events | {"code": "code", "value": "value", "unit": "unit"}},
        "stays": {"holds": "stays", "columns": stays},
        "outcomes": {"holds": "outcomes", "columns": {"stay": "stay_id", "label": "outcome"}},
    }
    config = IcuData.model_validate({"source": {"format": "table", "tables": tables}})
    with tempfile.TemporaryDirectory(dir=folder.parent) as name:
        work = Path(name)
        (work / "ingest").mkdir()
        format_of(config.source).ingest(
            Source.scan(folder), config, Store(work / "store"), work / "ingest", Forgotten(), None
        )
        validate(work / "ingest", config, work / "validate", work / "quarantine", Store(work / "store"))


def with_pandas(folder: Path) -> None:
    import pandas as pd

    pd.read_csv(folder / "events.csv", dtype={"stay_id": "str"}, parse_dates=["charttime", "storetime"])


def measure(work: Callable[[Path], None], folder: Path) -> None:
    start = time.perf_counter()
    work(folder)
    own, forks = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    cpu_s = own.ru_utime + own.ru_stime + forks.ru_utime + forks.ru_stime
    print(
        f"{work.__name__:14} {time.perf_counter() - start:6.1f} s wall {cpu_s:6.1f} s CPU "
        f"{max(own.ru_maxrss, forks.ru_maxrss) / 1024:6.0f} MB in one process"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=20_000_000)
    arguments = parser.parse_args()
    jobs = [(measure, (work, arguments.folder)) for work in (with_wardflow, with_pandas)]
    if not (arguments.folder / "events.csv").exists():
        jobs.insert(0, (write_export, (arguments.folder, arguments.rows)))
    for job, job_arguments in jobs:
        process = multiprocessing.get_context("spawn").Process(target=job, args=job_arguments)
        process.start()
        process.join()
        if process.exitcode:
            raise SystemExit(process.exitcode)


if __name__ == "__main__":
    main()
