"""How the predictor reads recordings: a window at a time, so that they need not fit in memory."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray


@runtime_checkable
class Recordings(Protocol):
    @property
    def lengths(self) -> NDArray[np.intp]:
        """Each recording's number of samples."""

    def crops(self, indices: NDArray[np.intp], starts: NDArray[np.intp], samples: int) -> NDArray[np.float32]:
        """[len(indices), leads, samples] in millivolts, NaN where masked or past the recording's end."""


Input = Recordings | Sequence[ArrayLike] | NDArray[np.floating]


def leads_present(data: Recordings) -> NDArray[np.bool_]:
    """[recordings, leads]: whether any sample is observed."""
    everyone = np.arange(len(data.lengths))
    present = ~np.isnan(data.crops(everyone, np.zeros_like(everyone), 1)[:, :, 0])
    for index in everyone[~present.all(axis=1), None]:
        present[index] = ~np.isnan(data.crops(index, 0 * index, data.lengths[index].item())).all(axis=2)
    return present


def as_recordings(X: Input) -> Recordings:
    return X if isinstance(X, Recordings) else InMemory(X)


class InMemory:
    """Arrays of [leads, samples], which may differ in length."""

    def __init__(self, signals_mv: Sequence[ArrayLike] | NDArray[np.floating]) -> None:
        self._signals = [np.asarray(signal, dtype=np.float32) for signal in signals_mv]
        if not self._signals or any(s.ndim != 2 or len(s) != len(self._signals[0]) for s in self._signals):
            raise ValueError("X must hold one or more arrays of [leads, samples], all with the same leads.")
        self.lengths = np.array([signal.shape[1] for signal in self._signals], dtype=np.intp)

    def crops(self, indices: NDArray[np.intp], starts: NDArray[np.intp], samples: int) -> NDArray[np.float32]:
        batch = np.full((len(indices), len(self._signals[0]), samples), np.nan, dtype=np.float32)
        for crop, index, start in zip(batch, indices, starts, strict=True):
            part = self._signals[index][:, start : start + samples]
            crop[:, : part.shape[1]] = part
        batch[np.isinf(batch)] = np.nan
        return batch


class Subset:
    """The recordings at `positions`, each without the leads that its row of `absent` marks."""

    def __init__(
        self, data: Recordings, positions: NDArray[np.intp], absent: NDArray[np.bool_] | None = None
    ) -> None:
        self._data, self._positions, self._absent = data, positions, absent
        self.lengths = data.lengths[positions]

    def crops(self, indices: NDArray[np.intp], starts: NDArray[np.intp], samples: int) -> NDArray[np.float32]:
        batch = self._data.crops(self._positions[indices], starts, samples)
        if self._absent is not None:
            batch[self._absent[indices]] = np.nan
        return batch
