"""Scores at equal burden: each gets the threshold at which it alerts as often as the model does."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wardflow.evaluation.bootstrap import Weights
from wardflow.evaluation.results import FoundByBurden
from wardflow.evaluation.ward import Flags, Ward

CURVE_BURDENS = (0, 2, 5, 10, 15, 20, 30, 40, 60, 80, 100)
# A resample has another burden, and so needs thresholds that alert in so many times as many rows.
_NEARBY = np.geomspace(1 / 3, 3, 11)


class Sweep:
    """A score's alerts at falling thresholds, summed by patient, so that a resample costs a few products.

    Between two thresholds it is interpolated. That is what breaking ties by lot gives on average, so a score of
    whole points meets any burden exactly. Weights are by patient, and `sent` is a weighted count of notifications.
    """

    def __init__(self, ward: Ward, alerts: Sequence[Flags]) -> None:
        def by_patient(count: Callable[[Flags], ArrayLike]) -> NDArray[np.float64]:
            return np.stack([ward.by_patient(count(alert)) for alert in alerts])

        self._sent, self._found = by_patient(ward.sent), by_patient(ward.found)
        self._others = by_patient(lambda alert: ward.alerted(alert) & ~ward.case)

    @classmethod
    def of(cls, ward: Ward, alert: Flags) -> "Sweep":
        """Of a model that has its threshold."""
        return cls(ward, [np.zeros_like(alert), alert])

    @classmethod
    def around(cls, ward: Ward, scores: ArrayLike, burdens: Sequence[float]) -> "Sweep":
        """With the thresholds on either side of each burden. A row without a score never alerts."""
        score = np.asarray(scores, dtype=np.float64)
        falling = np.sort(score[ward.counts & ~np.isnan(score)])[::-1]
        levels = np.append(np.inf, np.unique(falling)[::-1])
        chosen = {levels[0], levels[-1]}
        for burden in burdens:
            over = bisect_left(levels, True, key=lambda level: ward.burden(score >= level) > burden)
            chosen.update(levels[over - 1 : over + 1])
            if len(burdens) == 1 and len(falling):
                rows = np.count_nonzero(falling >= levels[over - 1])
                chosen.update(falling[(rows * _NEARBY).astype(int).clip(0, len(falling) - 1)])
        return cls(ward, [score >= level for level in sorted(chosen, reverse=True)])

    def found(self, sent: float, weights: Weights) -> float:
        return float(self._mix(sent, weights) @ (self._found @ weights))

    def others_alerted(self, sent: float, weights: Weights) -> float:
        return float(self._mix(sent, weights) @ (self._others @ weights))

    def _mix(self, sent: float, weights: Weights) -> NDArray[np.float64]:
        """The share of each threshold. Silencing may give several one burden, and then the lowest counts."""
        totals = self._sent @ weights
        mix, over = np.zeros(len(totals)), int(np.searchsorted(totals, sent + 1e-6))
        mix[over - 1] = 1.0
        if over < len(totals):
            mix[over] = max(sent - totals[over - 1], 0) / (totals[over] - totals[over - 1])
            mix[over - 1] -= mix[over]
        return mix


def found_by_burden(ward: Ward, risk: ArrayLike, others: Mapping[str, ArrayLike]) -> FoundByBurden:
    """The share of cases that each score finds in time, at round burdens."""
    everyone = np.ones(ward.patients)

    def curve(scores: ArrayLike) -> list[float]:
        sweep = Sweep.around(ward, scores, CURVE_BURDENS)
        sent = (burden * ward.exposure.sum() for burden in CURVE_BURDENS)
        return [sweep.found(alerts, everyone) / int(ward.case.sum()) for alerts in sent]

    return {
        "burdens": [float(burden) for burden in CURVE_BURDENS],
        "model": curve(risk),
        "comparators": {name: curve(scores) for name, scores in others.items()},
    }
