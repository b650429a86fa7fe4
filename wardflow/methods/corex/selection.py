"""Choose the number of factors by held-out likelihood, trying few of them."""

from collections.abc import Callable

from wardflow.methods.corex.fit import Settings, fit_table
from wardflow.methods.corex.margins import Array
from wardflow.methods.corex.table import Table

PATIENCE = 4


def score_n_factors(splits: list[tuple[Table, Array]], limit: int, settings: Settings) -> dict[int, float]:
    """Mean held-out log-likelihood by number of factors, over pairs of a training table and held-out rows."""
    if not splits:
        return {}

    def score(n_factors: int) -> float:
        total = sum(
            fit_table(table, n_factors, settings).log_likelihood(rows).sum() for table, rows in splits
        )
        return float(total / sum(len(rows) for _, rows in splits))

    return _search(score, min(limit, *(len(table.root.eigenvalues) for table, _ in splits)))


def _search(score: Callable[[int], float], limit: int) -> dict[int, float]:
    """A geometric climb, then bisection around the best."""
    scores: dict[int, float] = {}

    def best() -> int:
        return max(sorted(scores), key=scores.__getitem__)

    count = 1
    while count not in scores:
        scores[count] = score(count)
        if sum(tried > best() for tried in scores) >= PATIENCE:
            break
        count = min(max(count + 1, round(count * 1.5)), limit)
    while True:
        tried, centre = sorted(scores), best()
        at = tried.index(centre)
        # Counts within a tenth of the best differ by less than the held-out noise.
        gaps = [
            other for other in tried[max(at - 1, 0) : at + 2] if abs(other - centre) > max(1, centre // 10)
        ]
        if not gaps:
            return dict(sorted(scores.items()))
        scores |= {(other + centre) // 2: score((other + centre) // 2) for other in gaps}
