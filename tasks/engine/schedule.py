"""Which stages run at the same time, and which go first."""

from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from wardflow.tasks.engine.stage import Stage

BESIDE_BYTES = 2**26
"""What stages may read beside the one that reads most. Memory grows with inputs, so large stages take turns."""

_TIDYING_S = 2


@dataclass(frozen=True)
class Schedule:
    """`stages` are in the table's order, and their outputs lie below `root`."""

    root: Path
    stages: Mapping[str, Stage]
    at_once: int

    def run(self, work: Callable[[str], object], stop: Callable[[], None]) -> None:
        """Do each stage's work in a thread, after that of the stages it reads.

        After an error nothing more begins. After an interruption, `stop` must end the work that has begun.
        """
        waiting, running = list(self.stages), dict[Future[object], str]()
        with ThreadPoolExecutor(self.at_once) as threads:
            try:
                while waiting or running:
                    if name := self._next(waiting, list(running.values())):
                        waiting.remove(name)
                        running[threads.submit(copy_context().run, work, name)] = name
                        continue
                    for ended in wait(running, return_when=FIRST_COMPLETED).done:
                        del running[ended]
                        ended.result()
            except BaseException as error:
                if not isinstance(error, Exception):
                    wait(running, _TIDYING_S)  # Ctrl-C has reached the stages too.
                    stop()
                raise

    def _next(self, waiting: list[str], running: list[str]) -> str | None:
        """Branches go side by side, since some stages fill one core only. Within one, the longest chain leads."""
        if len(running) == self.at_once:
            return None
        branches = [stage.branch for stage in self.stages.values()]
        busy = [self.stages[name].branch for name in running]

        def rank(name: str) -> tuple[int, int, int]:
            branch = self.stages[name].branch
            return busy.count(branch), branches.index(branch), -self._chains[name]

        ready = [name for name in waiting if {*waiting, *running}.isdisjoint(self._follows[name])]
        return next((name for name in sorted(ready, key=rank) if self._fit([*running, name])), None)

    def _fit(self, names: list[str]) -> bool:
        return len(names) == 1 or sum(sorted(map(self._input_bytes, names))[:-1]) <= BESIDE_BYTES

    def _input_bytes(self, name: str) -> int:
        folders = (self.root / self.stages[before].out for before in self.stages[name].after)
        return sum(file.stat().st_size for folder in folders for file in folder.rglob("*"))

    @cached_property
    def _follows(self) -> dict[str, set[str]]:
        follows = {name: set(stage.after) for name, stage in self.stages.items()}
        for earlier, later in pairwise(
            name for name, stage in self.stages.items() if stage.step.writes_history
        ):
            follows[later].add(earlier)
        return follows

    @cached_property
    def _chains(self) -> dict[str, int]:
        """For each stage, the most stages that follow it one after another."""
        lengths = dict.fromkeys(self.stages, 0)
        for name in reversed(list(self.stages)):
            for before in self.stages[name].after:
                lengths[before] = max(lengths[before], lengths[name] + 1)
        return lengths
