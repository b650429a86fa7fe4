"""Wall time, CPU time and peak memory of a whole process, with all that it starts."""

import json
import os
import re
import resource
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil

REPOSITORY = Path(__file__).parents[2]
WARDFLOW = [sys.executable, "-m", "wardflow"]
LIBRARY = [sys.executable, "-m", "benchmarks.speed.library"]
# Reading a process's memory map takes milliseconds of the cores that are being timed.
SAMPLE_S = 0.4


@dataclass
class Reading:
    name: str
    wall_s: float
    cpu_s: float | None
    peak_mb: float
    note: str = ""


class Meter:
    def __init__(self, group, only, results):
        self.group, self._only, self._results = group, re.compile(only), results

    def wants(self, name):
        return bool(self._only.search(name))

    def time(self, name, *words, cwd=REPOSITORY, needed=False, stages=False):
        """Run a command, unless --only leaves it out and later rows do not need it. Exit code 4 is a verdict."""
        if not needed and not self.wants(name):
            return None
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        before, start, samples, done = _children_cpu_s(), time.perf_counter(), [], threading.Event()
        with psutil.Popen(
            list(map(str, words)), cwd=cwd, env={**os.environ, "PATH": path}, **pipes
        ) as process:
            threading.Thread(target=_sample, args=(process, samples, done), daemon=True).start()
            lines = [(time.perf_counter(), line.rstrip()) for line in process.stdout]
            code = process.wait()
        wall_s = time.perf_counter() - start
        done.set()
        if code not in (0, 4):
            raise SystemExit("\n".join([f"{name}: exit code {code}", *(line for _, line in lines[-20:])]))
        notes = [line.removeprefix("note: ") for _, line in lines if line.startswith("note: ")]
        note = "; ".join(notes + ["exit code 4"] * (code == 4))
        reading = self._show(Reading(name, wall_s, _children_cpu_s() - before, _peak(samples), note))
        for end, line in lines if stages else ():
            if ran := re.fullmatch(r"(\w+): ran in ([\d.]+) s", line):
                during = [sample for sample in samples if end - float(ran[2]) <= sample[0] <= end]
                self._show(Reading(f"{name}: {ran[1]}", float(ran[2]), None, _peak(during)))
        return reading

    def compare(self, own, peer):
        if own and peer:
            print(
                f"    {peer.wall_s / own.wall_s:.1f} times as fast as {peer.name}, {peer.cpu_s / own.cpu_s:.1f} by CPU",
                f"time, in {own.peak_mb / peer.peak_mb:.2f} of its memory",
                flush=True,
            )

    def _show(self, reading):
        cpu = "" if reading.cpu_s is None else f"{reading.cpu_s:7.1f} CPU s"
        figures = f"{reading.wall_s:8.2f} s {cpu:13} {reading.peak_mb:6.0f} MB"
        print(f"{self.group:6} {reading.name:52} {figures}  {reading.note}", flush=True)
        with self._results.open("a") as file:
            print(json.dumps({"group": self.group, **asdict(reading)}), file=file)
        return reading


def _children_cpu_s():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _sample(process, samples, done):
    """Proportional set sizes, in which a page that forks share counts once."""
    while not done.wait(SAMPLE_S if len(samples) > 5 else SAMPLE_S / 4):
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            samples.append(
                (time.perf_counter(), sum(member.memory_full_info().pss for member in family) / 1e6)
            )


def _peak(samples):
    return max((megabytes for _, megabytes in samples), default=0.0)
