"""Choose the number of factors, and the covariance's blend, by held-out likelihood."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from wardflow.methods.corex.blend import BLENDS, Blend, Estimates
from wardflow.methods.corex.covariance import LowRankCovariance
from wardflow.methods.corex.margins import Array
from wardflow.methods.corex.solver import Settings, Solution, solve, varimax
from wardflow.methods.corex.table import NothingVaries, Root, Table, chunks

PATIENCE = 4
# A factor that explains nothing costs nothing either, so each must earn this many nats a row.
MIN_GAIN = 0.005
KEPT_FOLD_CELLS = 2**21


@dataclass(frozen=True)
class Split:
    """A training table's root, and a root of the scatter matrix of `n_held_out` other rows.

    Held-out gaps are filled as the training gaps were, so a choice assumes nothing about why they fall.
    """

    root: Root
    n_rows: int
    log_sd: float
    held_out: Array
    n_held_out: int

    @classmethod
    def of(cls, table: Table, rows: Array) -> "Split":
        used = table.columns.used
        pieces = (table.margins.filled(piece, used) for piece in chunks(rows))
        if len(rows) > len(used):
            eigenvalues, vectors = np.linalg.eigh(sum(z.T @ z for z in pieces))
            held_out = (vectors * np.sqrt(eigenvalues.clip(0))).T
        else:
            held_out = np.vstack(list(pieces))
        return cls(table.root, table.n_rows, np.log(table.margins.sd[used]).sum(), held_out, len(rows))

    def solved(self, n_factors: int, settings: Settings) -> Solution:
        return solve(self.root, varimax(self.root.matrix[:n_factors]), settings)

    def log_likelihood(self, model: LowRankCovariance) -> float:
        """The sum over the held-out rows."""
        per_row = model.logdet + len(model.noise) * np.log(2 * np.pi) + 2 * self.log_sd
        return float(-0.5 * (model.distances(self.held_out).sum() + self.n_held_out * per_row))


class Folds:
    """Splits of one table. Small ones are kept; a large one is built anew on each pass, and then dropped."""

    def __init__(self, rows: Array, held_out: list[Array], reduce: Callable[[Array], Table]) -> None:
        self._rows, self._held_out, self._reduce = rows, held_out, reduce
        self._kept: dict[int, Split | None] = {}

    def __iter__(self) -> Iterator[Split]:
        return filter(None, map(self._split, range(len(self._held_out))))

    def _split(self, number: int) -> Split | None:
        if number in self._kept:
            return self._kept[number]
        held_out, split = self._held_out[number], None
        if len(self._rows) - len(held_out) > 1:
            with suppress(NothingVaries):
                split = Split.of(self._reduce(np.delete(self._rows, held_out, axis=0)), self._rows[held_out])
        if (
            split is None
            or (split.root.matrix.size + split.held_out.size) * len(self._held_out) <= KEPT_FOLD_CELLS
        ):
            self._kept[number] = split
        return split


def best_n_factors(scores: dict[int, float]) -> int:
    return max(scores, key=lambda count: scores[count] - MIN_GAIN * count, default=1)


def score_n_factors(splits: Iterable[Split], limit: int, settings: Settings) -> dict[int, float]:
    """Mean held-out log-likelihood by number of factors: a geometric climb, then bisection around the best.

    It is that of the paper's covariance, since a blend makes up for too few factors and would hide the groups.
    """
    scores: dict[int, float] = {}

    def measure(split: Split) -> tuple[int, int, list[float]]:
        models = (
            LowRankCovariance.of_factors(split.solved(count, settings).correlations) for count in counts
        )
        return len(split.root.matrix), split.n_held_out, list(map(split.log_likelihood, models))

    while counts := _climb(scores, limit) or _bisect(scores):
        # Through map, since a loop's variable would hold one fold while the next is built.
        if not (measured := list(map(measure, splits))):
            break
        ranks, sizes, sums = zip(*measured, strict=True)
        limit = min(limit, *ranks)
        means = np.sum(sums, axis=0) / sum(sizes)
        scores |= {count: float(mean) for count, mean in zip(counts, means, strict=True) if count <= limit}
    return dict(sorted(scores.items()))


def best_blend(splits: Iterable[Split], estimates_of: Callable[[Split], Estimates]) -> Blend | None:
    """The blend under which the held-out rows are likeliest, or None without any."""

    def measure(split: Split) -> list[float]:
        estimates = estimates_of(split)
        return [split.log_likelihood(estimates.mixed(blend)) for blend in BLENDS]

    sums = list(map(measure, splits))
    return BLENDS[np.sum(sums, axis=0).argmax()] if sums else None


def _climb(scores: dict[int, float], limit: int) -> list[int]:
    """As many higher counts as must be tried, whatever they score, before the climb may end."""
    best, counts = best_n_factors(scores), [max(scores, default=0)]
    for _ in range(PATIENCE - sum(tried > best for tried in scores)):
        counts.append(min(max(counts[-1] + 1, round(counts[-1] * 1.5)), limit))
    return sorted(set(counts) - {counts[0]})


def _bisect(scores: dict[int, float]) -> list[int]:
    tried, centre = sorted(scores), best_n_factors(scores)
    at = tried.index(centre)
    # Counts within a tenth of the best differ by less than the held-out noise.
    neighbours = tried[max(at - 1, 0) : at + 2]
    return [(other + centre) // 2 for other in neighbours if abs(other - centre) > max(1, centre // 10)]
