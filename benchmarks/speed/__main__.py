"""The speed table: every command, flow and estimator, through each interface, with the peers in the same run.

    python -m benchmarks.speed DATA WORK [GROUP ...] [--only PATTERN]
        [--pyhealth PYTHON] [--yaib PYTHON] [--release DIR]

DATA holds the folders sepsis-2019, ptb-xl, ptb-xl-sample and rhythms. WORK keeps made inputs and trained workspaces
for the next call, and results.jsonl; empty it after a change of code. All groups together take hours.
docs/benchmarks.md says how the peers install.
"""

import argparse
from functools import partial
from pathlib import Path

from benchmarks.speed import commands, comparisons, release, shapes
from benchmarks.speed.inputs import Inputs
from benchmarks.speed.meter import Meter

GROUPS = {
    "small": partial(commands.every_command, size="small"),
    "usual": partial(commands.every_command, size="usual"),
    "ten": partial(commands.every_command, size="ten"),
    "million": shapes.a_million_stays,
    "release": release.beside_the_release,
    "engine": release.engine,
    "peers": comparisons.beside_peers,
    "night": comparisons.second_night,
    "shapes": shapes.untuned_shapes,
    "estimators": shapes.estimators,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    parser.add_argument("--only", default="", help="time the rows whose names match")
    parser.add_argument("--pyhealth", help="the Python of PyHealth's environment")
    parser.add_argument("--yaib", help="the Python of YAIB's environment")
    parser.add_argument("--release", type=Path, help="a checkout of release 0.1.0")
    options = parser.parse_args()
    work = options.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    inputs = Inputs(
        options.data.resolve(), work, {name: vars(options)[name] for name in ("pyhealth", "yaib", "release")}
    )
    for group in options.groups or GROUPS:
        GROUPS[group](Meter(group, options.only, work / "results.jsonl"), inputs)


if __name__ == "__main__":
    main()
