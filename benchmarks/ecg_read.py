"""PTB-XL from its files to the signal store, against a wfdb.rdsamp loop over the same records.

    python benchmarks/ecg_read.py PTB_XL_FOLDER

wardflow's time covers hashing, the tables, Parquet, masks, validation and the store. The loop only reads.
Libraries are loaded before either is timed. The samples are compared afterwards.
"""

import argparse
import resource
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import wfdb

from wardflow.config.split import Split
from wardflow.core.manifest import Source
from wardflow.core.parallel import Pool, using
from wardflow.core.store import Store
from wardflow.ecg.config import EcgContract, EcgLabels
from wardflow.ecg.data.signal_store import build_signals
from wardflow.ecg.data.validate import validate
from wardflow.ecg.outcomes.cohort import write_cohort
from wardflow.ecg.signals import Signals
from wardflow.ecg.sources.ingest import ingest
from wardflow.ecg.synthetic import write_archive


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def to_store(archive: Path, format: str, work: Path, stores: Path) -> dict[str, float]:
    manifest, ingested, validated, labelled, signals = (
        work / step for step in ("manifest", "ingest", "validate", "labels", "signals")
    )
    for folder in (manifest, ingested, validated, labelled, signals):
        folder.mkdir(parents=True)
    # Every record has a statement, so with this set all of them reach the store.
    labels, contract = EcgLabels(set="statements", min_cases=1), EcgContract()
    steps = {
        "manifest": lambda: Source.scan(archive).save(manifest),
        "ingest": lambda: ingest(
            Source.load(manifest, archive), format, labels, ingested, Store(stores / "a")
        ),
        "validate": lambda: validate(ingested, validated, work, Store(stores / "b"), contract),
        "labels": lambda: write_cohort(
            ingested,
            validated,
            labelled,
            work,
            format=format,
            labels=labels,
            contract=contract,
            split=Split(),
        ),
        "signals": lambda: build_signals(labelled, contract, signals),
    }
    return {name: cpu_seconds(step) for name, step in steps.items()}


def compare(archive: Path, work: Path) -> tuple[float, int, int, int]:
    """The loop's CPU seconds, and the counts of records, of samples that differ and of masked samples."""
    signals = Signals.open(work / "signals")
    files = pd.read_parquet(work / "ingest" / "records.parquet").set_index("record_id")["file"]
    seconds, differing, masked = 0.0, 0, 0
    for index, file in enumerate(files[signals.records["record_id"]].tolist()):
        path = str(archive / file).removesuffix(".hea")
        start = time.process_time()
        expected, _ = wfdb.rdsamp(path)
        seconds += time.process_time() - start
        ours = signals[index]
        masked += int(np.isnan(ours).sum())
        differing += int(((ours != expected.T.astype(np.float32)) & ~np.isnan(ours)).sum())
    return seconds, len(signals), differing, masked


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path, help="PTB-XL with its two tables and records100")
    archive = parser.parse_args().archive
    warnings.simplefilter("ignore", DeprecationWarning)
    with tempfile.TemporaryDirectory() as scratch, using(Pool(cores=1)):
        work = Path(scratch)
        write_archive(work / "small", 120, seed=0)
        loading = sum(to_store(work / "small", "files", work / "warm", work / "warm").values())
        Source.scan(archive)  # so that both find the files in the page cache
        first = to_store(archive, "ptb-xl", work / "first", work / "stores")
        again = to_store(archive, "ptb-xl", work / "again", work / "stores")
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        loop, records, differing, masked = compare(archive, work / "first")
    print(f"{records:,} records; {differing:,} samples differ from wfdb's; {masked:,} are masked")
    print(f"wfdb.rdsamp loop   {loop:6.1f} CPU s (wfdb {wfdb.__version__})")
    for name, steps in (("wardflow", first), ("wardflow, reused", again)):
        total = sum(steps.values())
        parts = ", ".join(f"{step} {seconds:.1f}" for step, seconds in steps.items())
        print(f"{name:18} {total:6.1f} CPU s, {loop / total:.1f} times as fast ({parts})")
    print(f"not counted: {loading:.1f} CPU s to load libraries; peak memory {peak_mb:,.0f} MB")


if __name__ == "__main__":
    main()
