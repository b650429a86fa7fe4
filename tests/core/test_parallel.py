import os
import signal
import threading

import pytest

from wardflow.core.errors import DataRefused, WardflowError
from wardflow.core.parallel import Pool, spread, using
from wardflow.core.store import Store


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    # Earlier tests leave idle threads behind, which would rule out forks.
    monkeypatch.setattr(threading, "enumerate", lambda: [threading.current_thread()])
    with using(Pool(cores=2)):
        yield


def test_jobs_run_in_other_processes_in_order_and_spread_no_further():
    found = list(spread(lambda n: (n, os.getpid(), *spread(lambda _: os.getpid(), "ab")), range(9)))
    assert [row[0] for row in found] == list(range(9))
    assert all(row[1] == row[2] == row[3] != os.getpid() for row in found)


def test_a_program_with_other_threads_is_never_forked(monkeypatch):
    monkeypatch.setattr(threading, "enumerate", lambda: [threading.current_thread(), threading.Thread()])
    assert set(spread(lambda _: os.getpid(), range(4))) == {os.getpid()}


def test_an_error_arrives_as_it_is_and_a_killed_process_is_named():
    def refuse(_):
        raise DataRefused("Too few stays.")

    with pytest.raises(DataRefused, match="Too few stays"):
        list(spread(refuse, range(4)))
    tests = os.getpid()
    with pytest.raises(WardflowError, match="was killed"):
        list(spread(lambda _: os.getpid() != tests and os.kill(os.getpid(), signal.SIGKILL), range(4)))


def test_the_store_builds_only_what_it_lacks_and_an_equal_key_once(tmp_path):
    def fill(keys, text):
        jobs = [(key, lambda folder, key=key: (folder / "file").write_text(key + text)) for key in keys]
        return [(folder / "file").read_text() for folder in Store(tmp_path).cached_each(jobs)]

    assert fill("bd", "1") == ["b1", "d1"]
    (Store(tmp_path).folder("d") / "content/file").write_text("rot")
    assert fill("abcad", "2") == ["a2", "b1", "c2", "a2", "d2"]
