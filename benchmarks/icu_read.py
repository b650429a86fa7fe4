"""CPU time from a folder of ICU stays to validated hourly grids, beside reading the same files with pandas.

    python benchmarks/icu_read.py sepsis-2019 DIR

The baseline only parses: `pandas.read_csv` on each file, then one `concat`. It runs on every tenth file and is
scaled up, unless `--every 1` is given. Neither side's time includes imports.
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from wardflow.config.icu_data import STAY_FILE_FORMATS, IcuData, IcuSource
from wardflow.config.split import Split
from wardflow.forgotten import Forgotten
from wardflow.icu.cohort import build_cohort
from wardflow.icu.formats.catalog import format_of
from wardflow.icu.ingest import ingest
from wardflow.icu.stay_files import list_files
from wardflow.icu.validate import validate
from wardflow.manifest import Source
from wardflow.store import Store


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def time_stages(folder: Path, config: IcuData, work: Path) -> dict[str, float]:
    manifest, ingested, validated, grids = (work / name for name in "abcd")
    for path in (manifest, ingested, validated, grids):
        path.mkdir()
    store = Store(work / "store")
    stages = {
        "manifest": lambda: Source.scan(folder).save(manifest),
        "ingest": lambda: ingest(Source.load(manifest, folder), config.source, store, ingested, Forgotten()),
        "validate": lambda: validate(ingested, config, validated, work / "quarantine", store),
        "grid": lambda: build_cohort(validated, Split(), grids, store),
    }
    seconds = {name: cpu_seconds(stage) for name, stage in stages.items()}
    seconds["all four"] = sum(seconds.values())
    seconds["the last three again, from the store"] = sum(map(cpu_seconds, list(stages.values())[1:]))
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("format", choices=STAY_FILE_FORMATS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--every", type=int, default=10)
    arguments = parser.parse_args()
    config = IcuData(source=IcuSource(format=arguments.format))
    with tempfile.TemporaryDirectory() as work:
        seconds = time_stages(arguments.folder, config, Path(work))
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    listing = list_files(Source.scan(arguments.folder), format_of(config.source))
    paths = [arguments.folder / name for shard in listing.shards for name in shard]
    sample, separator = paths[:: arguments.every], "|" if arguments.format == "sepsis-2019" else ","
    parsing = cpu_seconds(lambda: pd.concat(pd.read_csv(path, sep=separator) for path in sample))
    seconds["pandas, parsing only"] = parsing * len(paths) / len(sample)
    print(f"{len(paths):,} stays; wardflow's peak memory {peak_mb:.0f} MB")
    for name, value in seconds.items():
        print(f"{name:38} {value:6.1f} CPU s")


if __name__ == "__main__":
    main()
