"""wardflow beside release 0.1.0 on the same libraries, and beside itself under other conditions."""

import shutil
import subprocess
import sys
from contextlib import ExitStack

from benchmarks.speed.commands import new_workspace
from benchmarks.speed.comparisons import PANDAS
from benchmarks.speed.inputs import link
from benchmarks.speed.meter import WARDFLOW
from tests.support import set_params

BUSY_PROCESSES = 4


def beside_the_release(meter, inputs):
    """A first run lacks the last 1% of the stays, which then arrive in a night."""
    if not inputs.peers["release"]:
        return
    export, known = inputs.work / "export", round(len(inputs.stays) / 1.01)
    sides = {"now": WARDFLOW, "0.1.0": ["env", f"PYTHONPATH={inputs.peers['release'].resolve()}", *WARDFLOW]}
    sources = inputs.sources("usual") | {"icu": ("sepsis-2019", export)}

    def both(name, *words, needed=False, stages=False):
        readings = [
            meter.time(
                f"{name}, {side}", *start, *words, cwd=inputs.work / side, needed=needed, stages=stages
            )
            for side, start in sides.items()
        ]
        meter.compare(*readings)

    for folder in (export, *(inputs.work / side for side in sides)):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
    link(inputs.stays[:known], export)
    both(
        "init",
        "init",
        "study",
        *(f"--{name}={form}={path}" for name, (form, path) in sources.items()),
        needed=True,
    )
    both("first run", "-C", "study", "run", needed=True, stages=True)
    both("a second run", "-C", "study", "run")
    both("nothing to do", "-C", "study", "run")
    link(inputs.stays[known:], export)
    both("a night", "-C", "study", "run", stages=True)
    both("demo", "demo", stages=True)
    for name, loop in (("icu", "read_csv"), ("ecg", "rdsamp")):
        path = inputs.sources("usual")[name][1]
        score = [
            "-C",
            inputs.work / "now/study",
            "score",
            f"{name}@latest",
            path,
            "--out",
            inputs.work / "scores.parquet",
        ]
        own = meter.time(f"score {name}", *WARDFLOW, *score)
        meter.compare(own, meter.time(f"score {name}: the {loop} loop alone", *PANDAS, loop, path))


def engine(meter, inputs):
    """A first run on a tenth of the sepsis stays: as it is, without the fork server, with three models, and busy."""

    def run(name, *before, changes=None):
        study = new_workspace(inputs.work / "other", {"icu": ("sepsis-2019", inputs.tenth)})
        set_params(study, changes or {})
        return meter.time(name, *before, *WARDFLOW, "-C", study, "run", stages=True)

    plain = run("one model")
    meter.compare(plain, run("without the fork server", "env", "WARDFLOW_WARM=none"))
    further = {"icu.models": {"second": {"trees": {"rounds": 290}}, "third": {"trees": {"rounds": 310}}}}
    meter.compare(plain, run("three models", changes=further))
    with ExitStack() as stack:
        for _ in range(BUSY_PROCESSES * meter.wants("busy")):
            spinning = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(spinning.kill)
        meter.compare(plain, run("beside busy processes"))
