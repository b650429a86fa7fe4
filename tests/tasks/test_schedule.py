"""Stages side by side: their order, their number, and the cores that they share."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from wardflow.core.shared_cores import own_core
from wardflow.core.workspace import Workspace
from wardflow.tasks.engine.schedule import BESIDE_BYTES, Schedule
from wardflow.tasks.engine.stage import Stage, Step


def stages_of(edges, writers=()):
    return {
        name: Stage(
            name, Step(name, print, writes_history=name in writers), name, tuple(after), branch=name[0]
        )
        for name, after in edges.items()
    }


class Overlaps:
    """Notes what was in progress as each piece of work began."""

    def __init__(self):
        self.running, self.ended, self.seen, self._lock = set(), set(), [], threading.Lock()

    @contextmanager
    def doing(self, name):
        with self._lock:
            self.running.add(name)
            self.seen.append((name, set(self.running), set(self.ended)))
        yield
        with self._lock:
            self.running.remove(name)
            self.ended.add(name)

    def work(self, name):
        with self.doing(name):
            time.sleep(0.003)


@pytest.mark.parametrize("seed", range(12))
def test_each_stage_runs_once_after_those_it_reads_and_never_too_many_at_once(seed, tmp_path):
    draw, edges, overlaps = random.Random(seed), {}, Overlaps()
    for number in range(14):
        edges[f"{draw.choice('abc')}{number}"] = [name for name in edges if draw.random() < 0.2]
    writers = [name for name in edges if draw.random() < 0.3]
    Schedule(tmp_path, stages_of(edges, writers), at_once := 1 + seed % 3).run(overlaps.work, pytest.fail)
    ended_before = {name: ended for name, _, ended in overlaps.seen}
    assert all(ended_before[name] >= set(writers[:place]) for place, name in enumerate(writers))
    assert sorted(name for name, *_ in overlaps.seen) == sorted(edges)
    assert all(len(now) <= at_once and ended >= set(edges[name]) for name, now, ended in overlaps.seen)


def test_two_branches_run_at_the_same_time(tmp_path):
    meeting, met = threading.Barrier(2, timeout=60), []

    def work(name):
        if len(met) < 2:
            met.append(name)
            meeting.wait()

    Schedule(tmp_path, stages_of({"a1": [], "a2": [], "b1": []}), 2).run(work, pytest.fail)
    assert sorted(met) == ["a1", "b1"]


def test_stages_that_read_much_take_turns(tmp_path):
    (tmp_path / "a0").mkdir()
    with (tmp_path / "a0/grid").open("wb") as file:
        file.truncate(BESIDE_BYTES + 1)
    overlaps, readers = Overlaps(), {"a1", "a2", "a3"}
    edges = {"a0": [], **{name: ["a0"] for name in readers}, "b1": []}
    Schedule(tmp_path, stages_of(edges), 4).run(overlaps.work, pytest.fail)
    assert overlaps.ended == set(edges) and max(len(now & readers) for _, now, _ in overlaps.seen) == 1


@pytest.mark.parametrize(("error", "stops"), [(ValueError, []), (KeyboardInterrupt, ["stop"])])
def test_after_an_error_nothing_begins_and_an_interruption_stops_the_rest(error, stops, tmp_path):
    calls = []

    def work(name):
        calls.append(name)
        raise error

    with pytest.raises(error):
        Schedule(tmp_path, stages_of({"a1": [], "b1": []}), 1).run(work, lambda: calls.append("stop"))
    assert calls == ["a1", *stops]


def test_jobs_borrow_a_core_only_while_no_other_stage_keeps_it(tmp_path):
    workspace, overlaps, meeting = Workspace(tmp_path), Overlaps(), threading.Barrier(2, timeout=60)

    def job(for_a_job, work, number):
        with for_a_job():
            work(number)

    with own_core(workspace, 2) as mine, ThreadPoolExecutor(2) as workers:
        with own_core(workspace, 2):
            list(workers.map(lambda number: job(mine, overlaps.work, number), range(10)))
        assert [len(now) for _, now, _ in overlaps.seen] == [1] * 10
        list(workers.map(lambda number: job(mine, lambda _: meeting.wait(), number), range(2)))
