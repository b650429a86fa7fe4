"""A density for each class, and the decision of least expected loss."""

from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import GroupKFold
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from wardflow.core.files import read_json, write_json
from wardflow.methods.density.densities import (
    Array,
    Density,
    Histogram,
    Kernel,
    Mixture,
    column_scale,
    from_plain,
    to_plain,
)

FAMILIES = ("gaussian", "histogram", "kernel", "mixture")
ABSTAIN = -1

_FOLDS = 3
_EDGE_QUANTILE = 0.005
_EDGE_ROWS = 2000
# Squares of anything further out overflow, and the answer no longer changes.
_FURTHEST_SDS = 1e12


class DensityClassifier(ClassifierMixin, BaseEstimator):
    """Estimates the density of the measures in each class, and decides by likelihood and loss.

    NaN means missing: densities are fitted to complete rows, and a missing value is integrated out.

    Parameters
    ----------
    density : "gaussian", "histogram", "kernel", "mixture", or "auto" for the family under which held-out
        rows are likeliest. Those likelihoods are then in `held_out_`.
    priors : a share for each class in sorted order; None for the training shares; or "equal", which
        without `loss` is the maximum-likelihood decision.
    loss : loss[a, k] is the cost of choosing class a when k is true. By default every error costs 1.
    abstain_loss : the cost of making no decision. None never abstains for doubt.
    far_margin : `decide` abstains where every class's log density is this far under the level that 99.5% of
        the training rows reach. None never abstains for distance.
    max_components, n_starts : of each class's mixture. BIC chooses the number of components.
    ridge_rows : widens a "gaussian" as would so many more rows with every column's overall spread. Without it a
        class with fewer rows than columns is flat, and every new row is far from it.
    """

    def __init__(
        self,
        density: str = "auto",
        *,
        priors: ArrayLike | str | None = None,
        loss: ArrayLike | None = None,
        abstain_loss: float | None = None,
        far_margin: float | None = 10.0,
        max_components: int = 5,
        n_starts: int = 10,
        random_state: int | None = 0,
        ridge_rows: float = 0.0,
    ) -> None:
        self.density = density
        self.priors = priors
        self.loss = loss
        self.abstain_loss = abstain_loss
        self.far_margin = far_margin
        self.max_components = max_components
        self.n_starts = n_starts
        self.random_state = random_state
        self.ridge_rows = ridge_rows

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """`groups` names each row's patient. Families and bandwidths are then judged on other patients."""
        if self.density not in ("auto", *FAMILIES):
            raise ValueError(f"density must be auto or one of {', '.join(FAMILIES)}, not {self.density!r}.")
        rows, labels = validate_data(self, X, y, dtype=np.float64, ensure_all_finite="allow-nan")
        check_classification_targets(labels)
        check_consistent_length(rows, groups)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has one class, and a decision needs two or more.")
        self.priors_, self.loss_ = self._priors(np.bincount(codes)), self._loss()
        owners = np.arange(len(rows)) if groups is None else np.unique(groups, return_inverse=True)[1]
        complete = ~np.isnan(rows).any(axis=1)
        members = [complete & (codes == code) for code in range(len(self.classes_))]
        if not all(map(np.any, members)):
            raise ValueError("Every class needs a row without missing values.")
        self.scale_ = column_scale(rows[complete])
        classes = [(rows[member], owners[member]) for member in members]
        self.held_out_ = self._held_out(classes) if self.density == "auto" else {}
        self.density_ = self.density
        if self.density == "auto":
            self.density_ = max(self.held_out_, key=self.held_out_.__getitem__, default="gaussian")
        self.densities_ = [self._fit_one(self.density_, *data) for data in classes]
        sample = np.concatenate([own[:: -(-len(own) // _EDGE_ROWS)] for own, _ in classes])
        self.edge_ = float(np.quantile(self._log_density(sample).max(axis=1), _EDGE_QUANTILE))
        return self

    def log_density(self, X: ArrayLike) -> Array:
        """[rows, classes]."""
        return self._log_density(self._rows(X))

    def predict_proba(self, X: ArrayLike) -> Array:
        """Posterior probabilities, [rows, classes]."""
        return self._posterior(self.log_density(X))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The class of least expected loss. It never abstains: `decide` does."""
        expected = self.predict_proba(X) @ self.loss_.T
        return self.classes_[expected.argmin(axis=1)]

    def decide(self, X: ArrayLike) -> NDArray[np.intp]:
        """For each row the position in `classes_` of the choice, or ABSTAIN (-1)."""
        expected = self.predict_proba(X) @ self.loss_.T
        doubtful = expected.min(axis=1) > (np.inf if self.abstain_loss is None else self.abstain_loss)
        return np.where(doubtful | self.is_far(X), ABSTAIN, expected.argmin(axis=1))

    def is_far(self, X: ArrayLike) -> NDArray[np.bool_]:
        """Whether each row is far from all training data, where the widest density would win by default."""
        rows = self._rows(X)
        if self.far_margin is None:
            return np.zeros(len(rows), dtype=bool)
        # A missing column's units must not decide.
        likeliest = self._log_density(rows).max(axis=1) - np.isnan(rows) @ np.log(self.scale_)
        return likeliest < self.edge_ - self.far_margin

    def save(self, path: str | Path) -> None:
        """As one JSON file. A kernel density holds its training rows."""
        check_is_fitted(self)
        fitted = {name: value for name, value in vars(self).items() if name.endswith("_")}
        fitted["densities_"] = [to_plain(density) for density in self.densities_]
        write_json(Path(path), {"params": self.get_params(), "fitted": fitted})

    @classmethod
    def load(cls, path: str | Path) -> Self:
        stored = read_json(Path(path))
        model = cls(**stored["params"])
        for name, value in stored["fitted"].items():
            setattr(model, name, np.array(value) if isinstance(value, list) else value)
        model.densities_ = [from_plain(plain) for plain in stored["fitted"]["densities_"]]
        return model

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _rows(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        rows = validate_data(self, X, reset=False, dtype=np.float64, ensure_all_finite="allow-nan")
        return rows.clip(-_FURTHEST_SDS * self.scale_, _FURTHEST_SDS * self.scale_)

    def _log_density(self, rows: Array) -> Array:
        present = ~np.isnan(rows)
        result = np.zeros((len(rows), len(self.densities_)))
        for kept in present[:1] if present.all() else np.unique(present, axis=0):
            if kept.any():
                alike = (present == kept).all(axis=1)
                known = rows[alike][:, kept]
                result[alike] = np.transpose([each.marginal(kept).log_pdf(known) for each in self.densities_])
        return result

    def _posterior(self, log_density: Array) -> Array:
        return softmax(log_density + np.log(self.priors_), axis=1)

    def _priors(self, counts: NDArray[np.intp]) -> Array:
        is_equal = isinstance(self.priors, str) and self.priors == "equal"
        given = counts if self.priors is None else np.ones(len(counts)) if is_equal else self.priors
        shares = np.asarray([] if isinstance(given, str) else given, dtype=float)
        if shares.shape != counts.shape or not (np.isfinite(shares) & (shares > 0)).all():
            raise ValueError(
                f"priors must be None, 'equal' or {len(counts)} positive numbers, one for each class."
            )
        return shares / shares.sum()

    def _loss(self) -> Array:
        count = len(self.classes_)
        loss = 1 - np.eye(count) if self.loss is None else np.asarray(self.loss, dtype=float)
        if loss.shape != (count, count) or not np.isfinite(loss).all():
            raise ValueError(f"loss must be {count} by {count} finite numbers. To abstain, set abstain_loss.")
        return loss

    def _fit_one(self, family: str, rows: Array, owners: NDArray[Any]) -> Density:
        if family == "histogram":
            return Histogram.fit(rows, self.scale_)
        if family == "kernel":
            return Kernel.fit(rows, self.scale_, owners)
        if family == "mixture":
            return Mixture.fit(rows, self.scale_, self.max_components, self.n_starts, self.random_state)
        return Mixture.fit_one(rows, self.scale_, self.ridge_rows)

    def _held_out(self, classes: list[tuple[Array, NDArray[Any]]]) -> dict[str, float]:
        """Each family's mean log density at held-out rows, averaged over the classes that can be divided."""
        means: dict[str, list[float]] = {}
        for rows, owners in classes:
            if (count := min(_FOLDS, len(np.unique(owners)))) < 2:
                continue
            folds = list(GroupKFold(count).split(rows, groups=owners))
            for family in FAMILIES:
                parts = (self._fit_one(family, rows[a], owners[a]).log_pdf(rows[b]) for a, b in folds)
                means.setdefault(family, []).append(sum(part.sum() for part in parts) / len(rows))
        return {family: float(np.mean(values)) for family, values in means.items()}
