"""Times audit commands, as whole processes, on a registry of 1,000 versions and 10 million logged predictions.

    python benchmarks/registry_scale.py WORKSPACE

WORKSPACE must have an ICU version and one logged batch of scores. It is copied, and the copy is filled with
repeats of that version and batch, written through wardflow's own history and log.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from wardflow.core.files import digest
from wardflow.core.workspace import Workspace
from wardflow.registry.logged_batch import INPUTS, SCORES
from wardflow.registry.prediction_log import PredictionLog
from wardflow.registry.registry import change

VERSIONS, BATCHES, ROWS = 1000, 1000, 10_000


def fill(place: Workspace) -> str:
    with change(place) as pending:
        first = pending.registry.resolve("icu@1")
        events = [entry for entry in pending.registry.history if entry.get("model") == first.name][:2]
        for number in range(len(pending.registry.of("icu")) + 1, VERSIONS + 1):
            shutil.copytree(first.folder, first.folder.with_name(str(number)), copy_function=os.link)
            pending.events += [{**entry, "model": f"icu@{number}"} for entry in events]
    log = PredictionLog(place)
    logged = log.batch(log.names()[0])
    facts = {key: logged.entry[key] for key in ("model", "model_sha256")}
    scores = pd.read_parquet(logged.scores())
    many = scores.dropna(subset="risk").sample(ROWS, replace=True, random_state=0).assign(row=range(ROWS))
    for number in range(BATCHES):
        with place.scratch() as scratch, log.inputs(logged) as inputs:
            shutil.copytree(inputs, scratch / "batch" / INPUTS)
            many.to_parquet(scratch / "batch" / SCORES, index=False)
            own = {**facts, "mapping_sha256": digest(number), "rows": ROWS}
            batch = log.append(scratch / "batch", own, logged.entry["history_entries"])
    return f"{batch}-{ROWS - 1}"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        place = Workspace.open(shutil.copytree(sys.argv[1], Path(folder, "study")))
        prediction = fill(place)
        for words in (
            ["--help"],
            ["models"],
            ["status"],
            ["audit", "show", f"icu@{VERSIONS}"],
            ["audit", "prediction", prediction, "--no-replay"],
            ["audit", "prediction", prediction],
        ):
            seconds = []
            for _ in range(3):
                start = time.perf_counter()
                subprocess.run(
                    [sys.executable, "-m", "wardflow", "-C", place.root, *words],
                    check=True,
                    capture_output=True,
                )
                seconds.append(time.perf_counter() - start)
            print(f"{statistics.median(seconds):5.2f} s  wardflow {' '.join(words)}")


if __name__ == "__main__":
    main()
