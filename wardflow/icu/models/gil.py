"""An LSTM trained by gradient importance learning on the raw hours of ICU stays."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from wardflow.core.errors import ConfigError
from wardflow.icu.data.sequences import channel_names, sequences
from wardflow.icu.grid import Grid, GridSpec
from wardflow.icu.models.predictors.gil import Gil
from wardflow.icu.models.targets import gains
from wardflow.icu.results.predictors import GilSummary, GradientWeights
from wardflow.methods.gil.classifier import GILClassifier
from wardflow.methods.torch_support import choose_device

# Cases limit what can be learned, so past this many other stays every k-th is taken, with k times the weight.
QUIET_STAYS = 13_000
IMPORTANCE_REPEATS = 2
_SMALLEST_PROBABILITY = 1e-9


def require_device(config: Gil) -> None:
    try:
        choose_device(config.device)
    except ValueError as error:
        raise ConfigError(f"icu.gil.device: {error}") from None


@dataclass(frozen=True)
class GilModel:
    classifier: GILClassifier

    @classmethod
    def fit(cls, training: Sequence[Grid], validation: Sequence[Grid], config: Gil, seed: int) -> "GilModel":
        """Validation stays choose the checkpoint."""
        require_device(config)
        classifier = GILClassifier(
            config.variant,
            units=config.hidden_units,
            learning_rate=config.learning_rate,
            max_epochs=config.epochs,
            importance_repeats=IMPORTANCE_REPEATS,
            device=config.device,
            random_state=seed,
        )
        stays, labels, weights = _examples(validation)
        return cls(
            classifier.fit(
                *_examples(training),
                X_val=stays,
                y_val=labels,
                sample_weight_val=weights,
                variable_names=channel_names(training[0].spec),
            )
        )

    def logits(self, grid: Grid, rows: NDArray[np.int64]) -> NDArray[np.float64]:
        """The uncalibrated score at these rows."""
        probability = np.concatenate(self.classifier.predict_step_proba(sequences(grid)))[rows, 1]
        return logit(probability.clip(_SMALLEST_PROBABILITY, 1 - _SMALLEST_PROBABILITY))

    def summary(self, spec: GridSpec) -> GilSummary:
        fitted = self.classifier
        importance = np.stack([fitted.importance_observed_, fitted.importance_missing_])
        by_seed = np.ma.masked_invalid([importance, *fitted.repeated_importance_]).mean(-1).filled(np.nan)
        return {
            "variant": fitted.variant,
            "validation_losses": fitted.validation_losses_,
            "best_epoch": fitted.best_epoch_,
            "importance": dict(zip(channel_names(spec), map(_weights, importance.T), strict=True)),
            "importance_by_seed": [_weights(pair) for pair in by_seed],
        }

    def save(self, folder: Path) -> None:
        self.classifier.save(folder)

    @classmethod
    def load(cls, folder: Path) -> "GilModel":
        return cls(GILClassifier.load(folder, "cpu"))


def _weights(pair: NDArray[np.float64]) -> GradientWeights:
    observed, missing = (None if np.isnan(weight) else weight for weight in pair.round(4).tolist())
    return {"observed": observed, "missing": missing}


def _examples(grids: Sequence[Grid]) -> tuple[list[Any], list[Any], list[Any]]:
    """Sequences, labels and weights, of every case and of up to QUIET_STAYS other stays."""
    quiet = sum(not (target > 0).any() for grid in grids for _, _, target in _targets(grid))
    stride, passed = max(1, math.ceil(quiet / QUIET_STAYS)), count()
    stays, labels, weights = [], [], []
    for grid in grids:
        steps = sequences(grid)
        for stay, end, target in _targets(grid):
            is_case = (target > 0).any()
            if is_case or next(passed) % stride == 0:
                stays.append(steps[stay][:end].copy())  # A view would keep its whole shard in memory.
                labels.append((target > 0).astype(np.int8))
                weights.append(np.abs(target) * (1 if is_case else stride))
    return stays, labels, weights


def _targets(grid: Grid) -> Iterator[tuple[int, int, Any]]:
    """Each labelled stay's position, its hours up to the last label, and the gain of each or of that last one."""
    for stay, gain in enumerate(np.split(gains(grid), grid.offsets[1:-1])):
        if len(counted := np.flatnonzero(gain)):
            end = counted[-1] + 1
            yield stay, end, gain[:end] if grid.spec.task.hourly else gain[end - 1]
