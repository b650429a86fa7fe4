"""The processes that score. The server stays free to refuse, and a file that kills a reader costs one restart."""

import asyncio
import multiprocessing
import os
import signal
import warnings
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import cache
from typing import TYPE_CHECKING

from wardflow.api.messages import Answer, Call, refusal
from wardflow.core.cores import use_one_thread
from wardflow.core.processes import collect_less_often, end_with_parent
from wardflow.core.workspace import Workspace

if TYPE_CHECKING:
    from wardflow.api.scorer import Scorer


class Workers:
    def __init__(self, workspace: Workspace, count: int) -> None:
        self.count, self._workspace = count, workspace
        self._start()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._pool = ProcessPoolExecutor(self.count, context, _begin, (self._workspace,))
        # A pool starts a process only for a job that finds none idle.
        self._started: list[Future[int]] = [self._pool.submit(os.getpid) for _ in range(self.count)]

    def wait_until_ready(self) -> None:
        for started in self._started:
            started.result()

    def is_ready(self) -> bool:
        """Whether they have loaded the champions. If one has died, all are started again."""
        try:
            self._pool.submit(os.getpid).cancel()
        except BrokenProcessPool:
            self._start()
        return all(started.done() and not started.exception() for started in self._started)

    async def answer(self, call: Call) -> Answer:
        pool = self._pool
        try:
            return await asyncio.wrap_future(pool.submit(_answer, self._workspace, call))
        except BrokenProcessPool:
            if pool is self._pool:
                self._start()
            return refusal(503, "A worker died, perhaps for lack of memory. Try again.", is_fhir=call.is_fhir)

    def stop(self) -> None:
        self._pool.shutdown(cancel_futures=True)


@cache
def _scorer(workspace: Workspace) -> "Scorer":
    from wardflow.api.scorer import Scorer  # the server itself needs no pandas

    return Scorer(workspace)


def _begin(workspace: Workspace) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the server finishes its requests, and then stops them
    warnings.simplefilter("ignore")  # a library's warning may quote a patient's value
    end_with_parent()
    collect_less_often()
    _scorer(workspace).load_champions()
    use_one_thread()


def _answer(workspace: Workspace, call: Call) -> Answer:
    return _scorer(workspace).answer(call)
