"""Kills a run at a chosen moment. Shared with benchmarks/survive.py."""

import subprocess
from contextlib import suppress

import psutil

from tests.support import answer, environment, until

VICTIMS = {"stage": "wardflow.tasks", "server": "wardflow.flows.server", "flow": None}


def kill_a_run(study, victim, stage, delay_s):
    """kill -9 the victim `delay_s` after `stage` starts. False if the run ended first."""

    def child(word):
        for process in run.children(recursive=True):
            with suppress(psutil.Error):
                if word in process.cmdline():
                    return process
        return None

    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with psutil.Popen(["wardflow", "-C", str(study), "run"], env=environment(), **quiet) as run:
        until(lambda: run.poll() is not None or child(stage))
        with suppress(psutil.TimeoutExpired):
            run.wait(delay_s)
            return False
        target = run if victim == "flow" else until(lambda: run.poll() is not None or child(VICTIMS[victim]))
        children = run.children(recursive=True) if run.poll() is None else []
        with suppress(psutil.Error, AttributeError):
            target.kill()
    assert psutil.wait_procs(children, 30)[1] == [], "an orphan lives on"
    return target is not True


def recover(study, ward):
    """The champion scores, the next run completes, and the workspace verifies. Returns that run's result."""
    answer(study, "score", "icu", ward, "--out", study.parent / "scores.parquet")
    result = answer(study, "run", own_prefect=True)
    assert answer(study, "audit", "verify")["intact"]
    return result
