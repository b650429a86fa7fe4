"""Time and disk of nightly retrains, each with 1% new stays, under the default configuration.

    python benchmarks/nights.py SEPSIS_DIR WORK [--nights 100] [--stays N]

The first night has all but the stays that arrive later, which come in the order of their names.
WORK is a new folder, in which the workspaces are left.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

PREPARING = ("icu_manifest", "icu_ingest", "icu_validate", "icu_labels", "icu_grid")


def wardflow(*words: object) -> str:
    return subprocess.run(
        [sys.executable, "-m", "wardflow", *map(str, words)], capture_output=True, text=True
    ).stdout


def megabytes(*folders: Path) -> float:
    """Hard links count once."""
    files = {
        status.st_ino: status.st_size
        for folder in folders
        for path in folder.rglob("*")
        if (status := path.stat())
    }
    return sum(files.values()) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sepsis", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--nights", type=int, default=100)
    parser.add_argument("--stays", type=int)
    options = parser.parse_args()
    stays = sorted(options.sepsis.resolve().rglob("*.psv"))[: options.stays]
    export, study = options.work / "export", options.work / "study"
    export.mkdir(parents=True)
    arrived = 0
    for night in range(options.nights):
        count = round(len(stays) / 1.01 ** (options.nights - 1 - night))
        for path in stays[arrived:count]:
            (export / path.parent.name).mkdir(exist_ok=True)
            (export / path.parent.name / path.name).symlink_to(path)
        if not arrived:
            wardflow("init", study, "--icu", f"sepsis-2019={export}")
        arrived, start = count, time.perf_counter()
        result = json.loads(wardflow("-C", study, "run", "--json"))
        preparing = sum(result["stages"][stage]["seconds"] for stage in PREPARING)
        print(
            f"night {night + 1}: {count:,} stays, exit code {result['exit_code']},",
            f"{time.perf_counter() - start:.0f} s ({preparing:.0f} s to the grid),",
            f"workspace {megabytes(study):.1f} MB, registry {megabytes(study / 'registry'):.1f} MB",
            flush=True,
        )
    wardflow("init", alone := options.work / "alone", "--icu", f"sepsis-2019={export}")
    wardflow("-C", alone, "run")
    print(
        f"All nights take {megabytes(study) / megabytes(alone):.2f} times the disk of the last night alone."
    )


if __name__ == "__main__":
    main()
