"""False alarms and power of the monitor on real sepsis stays, beside a Kolmogorov-Smirnov test of rows.

    python benchmarks/monitor.py SEPSIS_2019_FOLDER WORK_FOLDER [--resamples 60]

A small model is trained in WORK_FOLDER, unless one is there. All new stays are others than it has seen.
"""

import argparse
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from scipy.stats import ks_2samp

from wardflow.config.document import parse_params
from wardflow.evaluation.drift_checks import Baseline
from wardflow.evaluation.drift_observations import Kind
from wardflow.icu.scoring.observer import IcuObserver
from wardflow.icu.sources.formats.sepsis_2019 import VARIABLES
from wardflow.operations.loading import load_model
from wardflow.operations.monitor.causes import name_causes
from wardflow.operations.monitor.run import observe_new, observer_of, reference_of
from wardflow.tasks.create import create_workspace

TRAINING, POOL, STAYS = 5000, 4000, 500
QUICK = {
    "trees": {"bags": 1, "rounds": 80, "learning_rate": 0.08},
    "gil": {"epochs": 1, "hidden_units": 8},
    "corex": {"n_factors": 4, "resamples": 3},
    "ship": "trees",
}
COLUMN = {name: position for position, name in enumerate(VARIABLES.values())}
LABS = list(COLUMN)[8:]
UNITS = {
    "temperature": (1.8, 32),
    "creatinine": (88.42, 0),
    "glucose": (1 / 18.016, 0),
    "hemoglobin": (10, 0),
    "lactate": (9.008, 0),
    "magnesium": (0.4114, 0),
    "bun": (0.357, 0),
    "bilirubin_total": (17.104, 0),
    "fio2": (100, 0),
}
VANISHED = ["resp_rate", "wbc", "ph", "ast", "troponin_i", "fibrinogen"]


def export(files, folder, change=None):
    shutil.rmtree(folder, ignore_errors=True)
    rng = random.Random(0)
    for file in files:
        header, *lines = file.read_text().splitlines()
        rows = [line.split("|") for line in lines]
        rows = change(rows, rng) if change else rows
        (folder / file.parent.name).mkdir(parents=True, exist_ok=True)
        (folder / file.parent.name / file.name).write_text("\n".join([header, *map("|".join, rows), ""]))
    return folder


def halve_labs(rows, rng):
    for row in rows:
        for column in range(COLUMN[LABS[0]], len(COLUMN)):
            if row[column] != "NaN" and rng.random() < 0.5:
                row[column] = "NaN"
    return rows


def break_feed(rows, rng):
    for row in rows:
        for name, (scale, shift) in UNITS.items():
            if row[COLUMN[name]] != "NaN":
                row[COLUMN[name]] = f"{float(row[COLUMN[name]]) * scale + shift:.4g}"
        for name in VANISHED:
            row[COLUMN[name]] = "NaN"
    return rows


def trained(files, work):
    study = work / "study"
    if not (study / "registry" / "icu").exists():
        source = {"format": "sepsis-2019", "path": str(export(files, work / "export"))}
        create_workspace(study, parse_params({"icu": {"source": source, **QUICK}}))
        subprocess.run([sys.executable, "-m", "wardflow", "-C", study, "run", "icu_register"], check=True)
    return load_model(study, "icu@latest")


def resamples(pool, size, count, chances=None):
    rng, total = np.random.default_rng(size), len(pool.members)
    for _ in range(count):
        yield pool.take(np.isin(np.arange(total), rng.choice(total, size, replace=False, p=chances)))


def rows_differ(new, old):
    """What drift libraries do by default: each variable's rows by Kolmogorov-Smirnov, with Bonferroni."""
    signals = [signal for signal in new.signals if signal.kind == Kind.VALUE and signal in old.signals]
    pairs = ((new.signals[signal].value, old.signals[signal].value) for signal in signals)
    return any(ks_2samp(*pair, method="asymp").pvalue < 0.05 / len(signals) for pair in pairs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--resamples", type=int, default=60)
    arguments = parser.parse_args()
    files, work, count = sorted(arguments.data.rglob("*.psv")), arguments.work.resolve(), arguments.resamples
    random.Random(0).shuffle(files)
    model = trained(files[:TRAINING], work)
    observer = observer_of(model)
    baseline, few = Baseline(reference_of(model, observer)), max(count // 3, 1)

    def pool(change=None):
        return observe_new(model, observer, export(files[TRAINING : TRAINING + POOL], work / "new", change))[
            0
        ]

    def causes(new, against=baseline):
        return name_causes(against.check(new), new, against, IcuObserver)

    def alarms(title, cohorts):
        found = [(causes(new), rows_differ(new, baseline.seen)) for new in cohorts]
        ours, rows = sum(bool(named) for named, _ in found), sum(differ for _, differ in found)
        print(f"{title}: alarms in {ours} of {len(found)}; test of rows {rows}", flush=True)
        print("".join(f"    {named[0]}\n" for named, _ in found if named), end="")

    def power(title, cohorts, wanted, against=baseline):
        found = ["\n".join(["", *causes(new, against)]) for new in cohorts]
        hits = (f"{name} {sum(words in text for text in found)}" for name, words in wanted.items())
        print(f"{title}, named in so many of {len(found)}: {', '.join(hits)}", flush=True)

    unchanged = pool()
    alarms(f"{STAYS} unchanged stays", resamples(unchanged, STAYS, count))
    alarms("50 unchanged stays", resamples(unchanged, 50, count))
    alarms(f"{POOL} unchanged stays", [unchanged])
    cut = pool(lambda rows, rng: rows[: rng.randint(1, len(rows))])
    alarms("cut off at a random hour", resamples(cut, STAYS, few))
    by_name = sorted(files[TRAINING : TRAINING + POOL], key=lambda file: (file.parent.name, file.name))
    lengths = np.array([file.read_text().count("\n") - 1 for file in by_name])
    alarms("occupied beds, which favour long stays", resamples(cut, STAYS, few, lengths / lengths.sum()))
    alarms("the first 8 hours", resamples(pool(lambda rows, rng: rows[:8]), STAYS, few))

    power("Halved", resamples(pool(halve_labs), STAYS, few), {lab: f"\n{lab} is measured" for lab in LABS})
    broken = list(resamples(pool(break_feed), STAYS, few))
    power("Changed unit", broken, {name: f"\n{name} has changed unit, probably to" for name in UNITS})
    power("Vanished", broken, {name: f"\n{name} has vanished" for name in VANISHED})
    only_a, only_b = Baseline(baseline.seen.take(baseline.seen.at("A"))), unchanged.take(unchanged.at("B"))
    power("B for A", resamples(only_b, STAYS, few), {"hospital": "another hospital (site B)"}, only_a)

    folder, start = export(files[-STAYS:], work / "new"), time.process_time()
    causes(observe_new(model, observer, folder)[0], Baseline(reference_of(model, observer)))
    print(f"{STAYS} stays, from files to causes: {time.process_time() - start:.1f} CPU seconds")


if __name__ == "__main__":
    main()
