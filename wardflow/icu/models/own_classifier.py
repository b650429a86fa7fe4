"""A user's classifier in the style of scikit-learn, on the features that the trees read."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from joblib import parallel_config
from numpy.typing import NDArray
from scipy.special import logit
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from wardflow.core.errors import ConfigError
from wardflow.core.files import read_json, write_json
from wardflow.core.own_code import storing
from wardflow.core.own_code.running import Loaded
from wardflow.core.own_code.sources import OwnCode
from wardflow.icu.grid import Grid
from wardflow.icu.models.examples import QUIET_ROWS_PER_BAG, draw_examples, joined_features, require_names
from wardflow.icu.models.own_features import OwnFeatures
from wardflow.icu.models.predictors.classifier import Classifier
from wardflow.icu.results.predictors import ClassifierSummary
from wardflow.methods.trees import Examples

_FILE = "classifier.json"
_LEAST_RISK, _MOST_SD = 1e-9, 10
_TRIAL_ROWS_PER_CLASS, _ROWS_COMPARED, _ROWS_ALONE = 1000, 200, 3
_TOLERANCE = 1e-4
# Where scikit-learn's nearest neighbours, support vectors, Gaussian processes and label propagation keep them.
_TRAINING_ROWS = {"_fit_X", "support_vectors_", "X_train_", "X_fit_", "X_", "component_indices_"}


@dataclass(frozen=True)
class Filling:
    """Features for a model that takes no NaN: standardised, 0 where unknown, and with the masks as further columns."""

    means: Sequence[float]
    sds: Sequence[float]
    masked: Sequence[int]
    """The columns that were ever unknown in training."""

    @classmethod
    def fit(cls, matrix: NDArray[np.float32]) -> Self:
        known = [column[~np.isnan(column)].astype(np.float64) for column in matrix.T]
        return cls(
            [float(values.mean()) if len(values) else 0.0 for values in known],
            [float(values.std() or 1) if len(values) else 1.0 for values in known],
            [column for column, values in enumerate(known) if len(values) < len(matrix)],
        )

    def table(self, matrix: NDArray[np.float32], names: Sequence[str]) -> pd.DataFrame:
        # A feature that hardly varied in training would otherwise swamp a linear model.
        standard = np.nan_to_num(
            ((matrix - np.array(self.means)) / self.sds).clip(-_MOST_SD, _MOST_SD), copy=False
        )
        columns = [*names, *(f"{names[column]}.missing" for column in self.masked)]
        return pd.DataFrame(
            np.hstack([standard, np.isnan(matrix[:, self.masked])]), None, columns, copy=False
        )


@dataclass(frozen=True)
class OwnClassifier:
    own: Loaded
    estimator: Any
    names: list[str]
    filling: Filling | None
    features: OwnFeatures | None

    @classmethod
    def train(
        cls,
        code: OwnCode,
        config: Classifier,
        training: Sequence[Grid],
        features: OwnFeatures | None,
        seed: int,
        out: Path,
        *,
        trial: bool = False,
    ) -> ClassifierSummary:
        """Fit it, store it in `out`, and refuse it unless it scores the same from there. A trial takes few rows."""
        own = Loaded(code)
        estimator = _seeded(own, seed)
        names = joined_features(training[0], np.arange(0), features).names
        examples = draw_examples(
            training,
            lambda grid, rows: joined_features(grid, rows, features).matrix,
            phase=0,
            quiet_rows=_TRIAL_ROWS_PER_CLASS if trial else QUIET_ROWS_PER_BAG,
        )
        examples = _few(examples, seed) if trial else examples
        matrix, weight = examples.matrix, examples.weights
        is_raw = config.inputs == "raw" or (config.inputs == "auto" and _takes_nan(estimator))
        model = cls(own, estimator, names, None if is_raw else Filling.fit(matrix), features)
        weighted_by = _weight_parameter(estimator)
        weights = {weighted_by: weight / weight.mean()} if weighted_by else {}
        with own.running("in `fit`"), _in_threads():
            estimator.fit(model._table(matrix), examples.labels.astype(np.int64), **weights)
        model._save(out, config)
        model._require_steady(out, matrix[:: max(1, len(matrix) // _ROWS_COMPARED)])
        return {
            "import_path": code.import_path,
            "features": len(names),
            "filled": not is_raw,
            "weighted": bool(weights),
        }

    @classmethod
    def load(cls, folder: Path) -> Self:
        stored, code = read_json(folder / _FILE), OwnCode.load(folder)
        assert code
        own = Loaded(code)
        if stored["saves_itself"]:
            estimator = storing.load_by_its_method(own, own.make(), folder)
        else:
            estimator = storing.load_with_skops(own, folder)
        filling = stored["filling"] and Filling(**stored["filling"])
        return cls(own, estimator, stored["names"], filling, OwnFeatures.load(folder))

    def logits(self, grid: Grid, rows: NDArray[np.int64]) -> NDArray[np.float64]:
        """The uncalibrated score at these ascending rows."""
        found = joined_features(grid, rows, self.features)
        require_names(found, self.names)
        return self._scores(found.matrix) if len(rows) else np.empty(0)

    def _table(self, matrix: NDArray[np.float32]) -> pd.DataFrame:
        if self.filling:
            return self.filling.table(matrix, self.names)
        return pd.DataFrame(matrix.astype(np.float64), columns=self.names, copy=False)

    def _scores(self, matrix: NDArray[np.float32]) -> NDArray[np.float64]:
        table = self._table(matrix)
        with self.own.running("as it scored"), _in_threads():
            is_risk = hasattr(self.estimator, "predict_proba")
            method = self.estimator.predict_proba if is_risk else self.estimator.decision_function
            answer = np.asarray(method(table), dtype=np.float64)
        fits = answer.shape in ((len(table),), (len(table), 1), (len(table), 2)) and np.isfinite(answer).all()
        if not fits or (is_risk and np.abs(answer - 0.5).max() > 0.5 + _TOLERANCE):
            wanted = "probabilities from `predict_proba`" if is_risk else "scores from `decision_function`"
            raise ConfigError(f"{self.own.title} must give finite {wanted}, one row for each row of X.")
        scores = answer.reshape(len(table), -1)[:, -1]
        return logit(scores.clip(_LEAST_RISK, 1 - _LEAST_RISK)) if is_risk else scores

    def _save(self, folder: Path, config: Classifier) -> None:
        self.own.code.save(folder)
        if self.features:
            self.features.save(folder)
        if saves_itself := storing.saves_itself(self.estimator):
            storing.save_by_its_method(self.own, self.estimator, folder)
        else:
            storing.save_with_skops(self.own, self.estimator, folder)
            if _TRAINING_ROWS & storing.stored_attributes(folder) and not config.may_keep_rows:
                raise ConfigError(
                    f"{self.own.title} keeps training patients' rows, which would then lie in every version, out of "
                    "the reach of `forget`. Choose another model, or set icu.classifier.may_keep_rows to true."
                )
        filling = self.filling and asdict(self.filling)
        write_json(folder / _FILE, {"names": self.names, "filling": filling, "saves_itself": saves_itself})

    def _require_steady(self, folder: Path, matrix: NDArray[np.float32]) -> None:
        scores = self._scores(matrix)
        alone = np.concatenate([self._scores(row[None]) for row in matrix[:_ROWS_ALONE]])
        if not np.allclose(alone, scores[:_ROWS_ALONE], _TOLERANCE, _TOLERANCE):
            raise ConfigError(
                f"{self.own.title} gives a row another score alone than among others. Learn any scaling in `fit`, "
                "and leave chance out of scoring."
            )
        with storing.refusing_pickle(self.own):
            stored = self.load(folder)
        if not np.allclose(stored._scores(matrix), scores, _TOLERANCE, _TOLERANCE):
            raise ConfigError(
                f"{self.own.title} scores otherwise once it is stored and read back. Give it a `save` and a `load` "
                "that keep all that it learnt."
            )


def _seeded(own: Loaded, seed: int) -> Any:
    """A new estimator. Every `random_state` in it that the user left open is the run's seed."""
    np.random.seed(seed)
    estimator = own.make(random_state=seed)
    if not hasattr(estimator, "fit") or not any(
        hasattr(estimator, method) for method in ("predict_proba", "decision_function")
    ):
        raise ConfigError(
            f"{own.title} must make an object with `fit`, and `predict_proba` or `decision_function`."
        )
    if hasattr(estimator, "get_params") and hasattr(estimator, "set_params"):
        with own.running("in `get_params`", saw_data=False):
            unset = [k for k, v in estimator.get_params().items() if k.endswith("random_state") and v is None]
            estimator.set_params(**dict.fromkeys(unset, seed))
    return estimator


def _in_threads() -> AbstractContextManager[object]:
    """For `n_jobs`. joblib's processes could not import the user's code, and would put the rows in shared files."""
    return parallel_config(backend="threading")


def _takes_nan(estimator: object) -> bool:
    try:
        return get_tags(estimator).input_tags.allow_nan
    except AttributeError:  # It is no BaseEstimator.
        return False


def _weight_parameter(estimator: Any) -> str | None:
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return (inner := _weight_parameter(last)) and f"{name}__{inner}"
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None


def _few(examples: Examples, seed: int) -> Examples:
    order = np.random.default_rng(seed).permutation(len(examples.labels))
    rows = [order[examples.labels[order] == case][:_TRIAL_ROWS_PER_CLASS] for case in (False, True)]
    kept = np.sort(np.concatenate(rows))
    return Examples(examples.matrix[kept], examples.labels[kept], examples.weights[kept])
