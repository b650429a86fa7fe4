"""Independent jobs, such as shards, folds or the points of a sweep, on this machine's cores or on a cluster.

Results come back in the order of the items, and are the same bytes wherever the jobs ran.
"""

import multiprocessing
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from wardflow.core.cores import reuse_freed_memory, usable_cores, use_one_thread
from wardflow.core.errors import WardflowError
from wardflow.core.processes import WATCHER, end_with_parent

Item = TypeVar("Item")
Result = TypeVar("Result")
Remote = Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[Any]]

# Each process holds a shard in memory.
MOST_CORES = 8
# Great Expectations and DVC leave the second behind. No job needs its lock.
_HARMLESS = (WATCHER, "tqdm_monitor")


@dataclass(frozen=True)
class Pool:
    cores: int | None = None
    remote: Remote | None = None
    core_for_a_job: Callable[[], AbstractContextManager[None]] = nullcontext
    """Waits for a core, where other stages use them too."""

    @property
    def size(self) -> int:
        return self.cores or min(usable_cores(), MOST_CORES)


_POOL: ContextVar[Pool] = ContextVar("pool")
_job: Any = None


@contextmanager
def using(pool: Pool) -> Iterator[None]:
    token = _POOL.set(pool)
    try:
        yield
    finally:
        _POOL.reset(token)


def spread(
    function: Callable[[Item], Result], items: Iterable[Item], *, threads: int = 0
) -> Iterator[Result]:
    """Like `map`. A job may run twice, and reaches the caller only through its result and through files.

    Jobs that spend their time outside the interpreter name the most `threads` that may share this process.

    >>> list(spread(lambda number: number**2, range(4)))
    [0, 1, 4, 9]
    """
    items, pool = list(items), _POOL.get(Pool())
    reuse_freed_memory()
    count = min(len(items), pool.size)
    if pool.remote and len(items) > 1:
        return pool.remote(function, items)

    def job(item: Item) -> Result:
        with pool.core_for_a_job():
            return run_alone(function, item)

    if count > 1 and threads:
        return _in_threads(job, items, min(count, threads))
    return _in_forks(job, items, count) if count > 1 and _can_fork() else map(function, items)


def run_alone(function: Callable[[Item], Result], item: Item) -> Result:
    """Run one job, keeping any `spread` inside it on one core."""
    with using(Pool(cores=1)):
        return function(item)


def _can_fork() -> bool:
    """Whether forking is safe. Another thread, such as a web server's, might hold a lock that a fork never gets."""
    threads = [thread for thread in threading.enumerate() if thread.name not in _HARMLESS]
    return sys.platform == "linux" and len(threads) == 1 and not multiprocessing.current_process().daemon


def _in_threads(function: Callable[[Item], Result], items: list[Item], count: int) -> Iterator[Result]:
    with ThreadPoolExecutor(count) as pool:
        yield from pool.map(function, items)


def _in_forks(function: Callable[[Item], Result], items: list[Item], count: int) -> Iterator[Result]:
    """Forks inherit the libraries, the models and the data, so only results are copied."""
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _begin, (function, items)) as pool:
        results = pool.map(_run, range(len(items)))
        forks = set(multiprocessing.active_children()) - others
        try:
            yield from map(pickle.loads, results)
        except BrokenProcessPool:
            raise WardflowError(
                "A worker process was killed, perhaps for lack of memory. Run again, or lower workers.cores."
            ) from None
        finally:
            for fork in forks:
                fork.kill()


def _begin(function: Callable[[Any], Any], items: list[Any]) -> None:
    global _job
    _job = function, items
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    end_with_parent()
    use_one_thread()


def _run(position: int) -> bytes:
    function, items = _job
    # Left to the pool, torch would pass tensors through shared memory, which other accounts can list.
    return pickle.dumps(function(items[position]))
