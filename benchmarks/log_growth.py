"""Scores a simulated ward of 40 beds every hour, and projects the prediction log's size to a year.

    python benchmarks/log_growth.py WORKSPACE [HOURS] [--per-bed]

WORKSPACE is the `study` that `tests.icu.scoring.ward.train` makes. It is copied. A bed is filled again as soon as it is
free, stays last 3 days on average, and each export holds the whole course of the open stays, in the order of time.
With --per-bed, each bed has a call of its own, as over HTTP.
"""

import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import wardflow
from wardflow.registry.prediction_log import PredictionLog

BEDS, MEAN_STAY_HOURS, YEAR_HOURS, WARM_UP_HOURS = 40, 72, 8760, 500
# Table, hours between values, usual value and spread: about 13 values an hour.
CHARTED = {
    "HR": ("vitals", 1 / 12, 80, 8),
    "TEMP": ("vitals", 1, 37, 0.3),
    "LAC": ("labs", 6, 1.5, 0.3),
    "CREA": ("labs", 12, 1.0, 0.15),
}


def exports(hours: int) -> Iterator[dict[str, pd.DataFrame]]:
    random, origin, stays, values = np.random.default_rng(0), pd.Timestamp("2131-01-01"), [], []
    for _ in range(BEDS):
        start = 0.0
        while start < WARM_UP_HOURS + hours:
            name, end = f"s{len(stays):05}", start + 6 + random.exponential(MEAN_STAY_HOURS - 6)
            stays.append((name, f"p{name}", start, end, "north", random.integers(18, 90)))
            for code, (table, step, usual, spread) in CHARTED.items():
                at = np.arange(start + 0.1, end, step)
                value = random.normal(usual, spread, len(at)).round(1)
                values.append(
                    pd.DataFrame({"table": table, "stay": name, "at": at, "code": code, "value": value})
                )
            start = end
    beds = pd.DataFrame(stays, columns=["stay", "patient", "start", "end", "site", "age"])
    rows = pd.concat(values).sort_values("at", kind="stable")
    beds["in"], beds["out"] = (origin + pd.to_timedelta(beds["start"], "h")).dt.floor("min"), None
    rows["time"] = (origin + pd.to_timedelta(rows["at"], "h")).dt.floor("min")
    for now in range(WARM_UP_HOURS, WARM_UP_HOURS + hours):
        present = beds[(beds["start"] <= now) & (now < beds["end"])]
        so_far = rows[rows["stay"].isin(present["stay"]) & (rows["at"] <= now)]
        charted = {str(table): some.drop(columns=["table", "at"]) for table, some in so_far.groupby("table")}
        yield {"stays": present.drop(columns=["start", "end"]), **charted}


def calls(hours: int, per_bed: bool) -> Iterator[dict[str, pd.DataFrame]]:
    for tables in exports(hours):
        for stays in tables["stays"][["stay"]].to_numpy() if per_bed else [tables["stays"]["stay"]]:
            yield {name: rows[rows["stay"].isin(stays)] for name, rows in tables.items()}


def main() -> None:
    per_bed, (study, *rest) = "--per-bed" in sys.argv, [word for word in sys.argv[1:] if word != "--per-bed"]
    hours, seconds, append = int(rest[0]) if rest else 21 * 24, [], PredictionLog.append
    year_calls = YEAR_HOURS * (BEDS if per_bed else 1)

    def timed(*arguments):
        start = time.perf_counter(), time.thread_time()
        batch = append(*arguments)
        seconds.append((time.perf_counter() - start[0], time.thread_time() - start[1]))
        return batch

    PredictionLog.append = timed
    with tempfile.TemporaryDirectory() as folder:
        model = wardflow.load(shutil.copytree(study, Path(folder, "study"), symlinks=True), "icu")
        log, packed = PredictionLog(model.workspace), 0
        for call, tables in enumerate(calls(hours, per_bed), 1):
            model.score(tables)
            packs, recent = (
                [path.stat().st_size for path in log.folder.glob(f"{name}/*")] for name in ("packs", "recent")
            )
            if len(packs) > packed:
                packed, in_packs = len(packs), call - len(recent)
                call_bytes, (wall_s, cpu_s) = sum(packs) / in_packs, zip(*seconds, strict=True)
                print(
                    f"call {call}, {sum(map(len, tables.values())):,} rows:",
                    f"{call_bytes / 1e3:.1f} kB a packed call, {statistics.mean(recent) / 1e3:.0f} kB a recent one.",
                    f"A year: {call_bytes * year_calls / 1e6:.0f} MB in {packed * year_calls / in_packs:.0f} packs.",
                    f"Append: median {statistics.median(wall_s) * 1e3:.0f} ms",
                    f"({statistics.median(cpu_s) * 1e3:.0f} ms of CPU), longest {max(cpu_s):.1f} s of CPU",
                    flush=True,
                )
                seconds.clear()
        print("Faults:", log.verify({})[0])


if __name__ == "__main__":
    main()
