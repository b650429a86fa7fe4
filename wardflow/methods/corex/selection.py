"""Choose the number of factors by held-out likelihood, trying few of them."""

from collections.abc import Callable

import numpy as np

from wardflow.methods.corex.covariance import LowRankCovariance
from wardflow.methods.corex.fit import Settings
from wardflow.methods.corex.margins import Array
from wardflow.methods.corex.solver import solve, varimax
from wardflow.methods.corex.table import Table

PATIENCE = 4
# A factor that explains nothing costs nothing either, so each must earn this many nats a row.
MIN_GAIN = 0.005


def best_n_factors(scores: dict[int, float]) -> int:
    return max(scores, key=lambda count: scores[count] - MIN_GAIN * count, default=1)


def score_n_factors(splits: list[tuple[Table, Array]], limit: int, settings: Settings) -> dict[int, float]:
    """Mean held-out log-likelihood by number of factors, over pairs of a training table and held-out rows.

    Held-out gaps are filled as the training gaps were, so the choice assumes nothing about why they fall.
    """
    if not splits:
        return {}
    filled = [(table, table.margins.filled(rows, table.columns.used)) for table, rows in splits]

    def log_likelihood(table: Table, z: Array, n_factors: int) -> Array:
        rotation = varimax(table.root.matrix[:n_factors])
        solution = solve(table.root, rotation, settings.max_iter, settings.tol)
        log_sd = np.log(table.margins.sd[table.columns.used]).sum()
        return LowRankCovariance.of_factors(solution.correlations).log_density(z) - log_sd

    def score(n_factors: int) -> float:
        return float(np.concatenate([log_likelihood(table, z, n_factors) for table, z in filled]).mean())

    return _search(score, min(limit, *(len(table.root.eigenvalues) for table, _ in splits)))


def _search(score: Callable[[int], float], limit: int) -> dict[int, float]:
    """A geometric climb, then bisection around the best."""
    scores: dict[int, float] = {}
    count = 1
    while count not in scores:
        scores[count] = score(count)
        if sum(tried > best_n_factors(scores) for tried in scores) >= PATIENCE:
            break
        count = min(max(count + 1, round(count * 1.5)), limit)
    while True:
        tried, centre = sorted(scores), best_n_factors(scores)
        at = tried.index(centre)
        # Counts within a tenth of the best differ by less than the held-out noise.
        gaps = [
            other for other in tried[max(at - 1, 0) : at + 2] if abs(other - centre) > max(1, centre // 10)
        ]
        if not gaps:
            return dict(sorted(scores.items()))
        scores |= {(other + centre) // 2: score((other + centre) // 2) for other in gaps}
