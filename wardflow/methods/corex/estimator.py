"""Linear CorEx as a scikit-learn transformer."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, NonNegativeFloat, PositiveInt
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold, KFold
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from wardflow.methods.corex.covariance import LowRankCovariance
from wardflow.methods.corex.fit import Covariance, Fit, fit_table
from wardflow.methods.corex.margins import Array, Gaussianize
from wardflow.methods.corex.selection import Folds, Split, best_n_factors, score_n_factors
from wardflow.methods.corex.solver import Settings
from wardflow.methods.corex.storage import read_fit, write_fit
from wardflow.methods.corex.table import Table, chunks, reduce_table
from wardflow.methods.parameters import TwoOrMore, check_parameters


class FewerFactorsWarning(UserWarning):
    """The table's rank is below the number of factors asked for."""


class LinearCorex(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Latent factors that split variables into groups that move together. NaN means missing.

    The fit is deterministic, and linear in the number of variables when they outnumber the rows.

    Parameters
    ----------
    n_factors : a count, or "auto" to choose it by held-out likelihood.
    gaussianize : "standard" z-scores; "outliers" also tames values beyond 4 sds; "empirical" maps each
        column to normal scores through its training quantiles.
    covariance : "modular" is the paper's. "blended" adds leading components of each factor's variables and of the
        whole table, as far as held-out likelihood gains. Factors and clusters are the same under both.
    one_parent_refinement : take `labels_` from a message-passing method that is not CorEx, and that gains
        when each variable has one parent and a weak signal. Every other result stays CorEx's.
    duplicate_correlation : columns that correlate at least this much, up to sign, are fitted as one.
    max_factors, n_folds : the largest count that "auto" tries, and its folds when given no validation rows.
    max_iter, tol : stop after this many steps, or when ten steps gain less than `tol` times `tc_`.

    Attributes
    ----------
    n_factors_ : the number fitted. Factors are in descending order of `tcs_`.
    labels_ : each column's factor, or −1 for a constant or empty column.
    tc_, tcs_ : the objective J, a lower bound on total correlation in nats, and each factor's own.
    correlations_, mutual_information_ : between each factor and each column (factors × columns).
    components_ : weights that turn standardised columns into factor scores (factors × columns).
    constant_columns_, empty_columns_, duplicate_columns_ : what was left out of the fit, by name or else by
        position. The last maps each duplicate to the column that stands for it.
    used_columns_, covariance_model_ : positions of the fitted columns, and their low-rank covariance.
    validation_scores_ : mean held-out log-likelihood of each count that "auto" tried, under "modular".
    n_iter_, converged_ : the solver's accepted steps, and whether it met `tol`.
    """

    def __init__(
        self,
        n_factors: PositiveInt | Literal["auto"] = "auto",
        *,
        gaussianize: Gaussianize = "standard",
        covariance: Covariance = "blended",
        one_parent_refinement: bool = False,
        duplicate_correlation: Annotated[float, Field(ge=0.9, le=1 - 1e-9)] = 0.99999,
        max_factors: PositiveInt = 128,
        n_folds: TwoOrMore = 5,
        max_iter: PositiveInt = 5000,
        tol: NonNegativeFloat = 1e-4,
    ) -> None:
        self.n_factors = n_factors
        self.gaussianize = gaussianize
        self.covariance = covariance
        self.one_parent_refinement = one_parent_refinement
        self.duplicate_correlation = duplicate_correlation
        self.max_factors = max_factors
        self.n_folds = n_folds
        self.max_iter = max_iter
        self.tol = tol

    def fit(
        self,
        X: ArrayLike,
        y: object = None,
        *,
        validation: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit to the rows of `X`.

        "auto" scores the `validation` rows if given, and otherwise folds of `X` that keep `groups` whole.
        The same choose the blend. With a count and neither argument, a formula for independent rows does.
        """
        check_parameters(self, LinearCorex)
        rows = self._checked(X, reset=True)
        table = self._reduce(rows)
        grouped = groups is not None and self.covariance == "blended"
        folded = validation is None and (self.n_factors == "auto" or grouped)
        return self._fit(table, self._folds(rows, groups) if folded else self._splits(table, validation))

    def fit_shards(
        self,
        shards: Sequence[ArrayLike] | Callable[[], Iterable[ArrayLike]],
        *,
        validation: ArrayLike | None = None,
    ) -> Self:
        """Fit to a table that arrives in pieces, holding one piece and the Gram matrix at a time.

        The pieces are read up to five times: pass a sequence, or a function that yields them afresh.
        """
        check_parameters(self, LinearCorex)
        if self.n_factors == "auto" and validation is None:
            raise ValueError('With shards, n_factors="auto" needs validation rows. Pass them, or a count.')
        if isinstance(shards, Iterator):
            raise ValueError("An iterator can be read only once. Pass a function that returns it.")
        source = shards if callable(shards) else lambda: shards

        def pieces() -> Iterator[Array]:
            for shard in source():
                yield from chunks(self._checked(shard, min_rows=0))

        if (first := next(iter(source()), None)) is None:
            raise ValueError("There are no shards to fit.")
        n_columns = self._checked(first, reset=True, min_rows=0).shape[1]
        del first
        table = reduce_table(pieces, n_columns, self.gaussianize, self.duplicate_correlation)
        return self._fit(table, self._splits(table, validation))

    def transform(self, X: ArrayLike) -> Array:
        """Factor scores. A gap counts as the training mean, and no row affects another."""
        return np.concatenate([self._fitted.scores(rows) for rows in chunks(self._new_rows(X))])

    def standardize(self, X: ArrayLike) -> Array:
        """The columns gaussianised as in training. Gaps, and constant or empty columns, are NaN."""
        rows = self._new_rows(X)
        varying = np.flatnonzero(self._fitted.columns.sign)
        z = np.full(rows.shape, np.nan)
        z[:, varying] = self._fitted.margins.standardised(rows, varying)
        return z

    def score_samples(self, X: ArrayLike) -> Array:
        """Each row's log-likelihood over its observed, fitted columns, in the units of `get_covariance`."""
        return self._fitted.log_likelihood(self._new_rows(X))

    def score(self, X: ArrayLike, y: object = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    @property
    def covariance_model_(self) -> LowRankCovariance:
        return self._fitted.covariance

    def get_covariance(self) -> Array:
        """The p × p covariance: in the data's units, or for "empirical" in those of the normal scores.

        Constant and empty columns have zeros, and a duplicate repeats its original, so the matrix is then
        singular. `covariance_model_` holds the same without a p × p array.
        """
        fit = self._fitted
        matrix = fit.correlation.dense()[np.ix_(fit.columns.variable, fit.columns.variable)]
        scale = fit.columns.sign * fit.margins.sd
        matrix *= scale
        matrix *= scale[:, None]
        return matrix

    def get_precision(self) -> Array:
        """The p × p inverse of the covariance among the fitted columns, with zeros for those left out."""
        used = self._fitted.columns.used
        matrix = np.zeros((self.n_features_in_, self.n_features_in_))
        matrix[np.ix_(used, used)] = self.covariance_model_.dense_precision()
        return matrix

    def get_clusters(self) -> list[list[str | int]]:
        """Each factor's columns, by name or else by position, the most strongly correlated first."""
        check_is_fitted(self)
        members = [np.flatnonzero(self.labels_ == factor) for factor in range(self.n_factors_)]
        return [
            self._names(columns[np.argsort(-np.abs(strength[columns]), kind="stable")])
            for columns, strength in zip(members, self.correlations_, strict=True)
        ]

    def save(self, folder: Path | str) -> None:
        """Write `corex.safetensors` and `corex.json` into `folder`."""
        fit = self._fitted
        names = getattr(self, "feature_names_in_", None)
        params = {name: np.asarray(value).item() for name, value in self.get_params().items()}
        notes = {
            "params": params,
            "columns": None if names is None else names.tolist(),
            "validation_scores": [list(pair) for pair in self.validation_scores_.items()],
        }
        write_fit(Path(folder), fit, notes)

    @classmethod
    def load(cls, folder: Path | str) -> Self:
        fit, notes = read_fit(Path(folder))
        model = cls(**notes["params"])
        model.n_features_in_ = len(fit.margins.sd)
        if notes["columns"] is not None:
            model.feature_names_in_ = np.array(notes["columns"], dtype=object)
        return model._publish(fit, dict(notes["validation_scores"]))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")

    @property
    def _fitted(self) -> Fit:
        check_is_fitted(self)
        return self._state

    def _checked(self, X: ArrayLike, reset: bool = False, min_rows: int = 1) -> Array:
        if reset:
            # A fit that fails must not leave the last one's state beside the new columns.
            self.__dict__.pop("_state", None)
        return validate_data(
            self, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan", ensure_min_samples=min_rows
        )

    def _new_rows(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        return self._checked(X)

    def _reduce(self, rows: Array) -> Table:
        return reduce_table(
            partial(chunks, rows), rows.shape[1], self.gaussianize, self.duplicate_correlation
        )

    def _folds(self, rows: Array, groups: ArrayLike | None) -> Folds:
        # Unshuffled, because neighbouring rows often share a patient.
        units = len(rows) if groups is None else len(np.unique(groups))
        if units < 2:
            if self.n_factors == "auto":
                raise ValueError('n_factors="auto" needs at least 2 groups to hold one out.')
            return Folds(rows, [], self._reduce)
        splitter = (KFold if groups is None else GroupKFold)(min(self.n_folds, units))
        return Folds(rows, [held_out for _, held_out in splitter.split(rows, groups=groups)], self._reduce)

    def _splits(self, table: Table, validation: ArrayLike | None) -> list[Split]:
        return [] if validation is None else [Split.of(table, self._checked(validation))]

    def _fit(self, table: Table, splits: Iterable[Split]) -> Self:
        settings = Settings(self.max_iter, self.tol)
        rank, scores = len(table.root.eigenvalues), {}
        if self.n_factors == "auto":
            scores = score_n_factors(splits, min(self.max_factors, rank), settings)
            n_factors = best_n_factors(scores)
        else:
            n_factors = min(self.n_factors, rank)
            if n_factors < self.n_factors:
                message = f"The table has rank {rank}, so {rank} factors were fitted, not {self.n_factors}."
                warnings.warn(message, FewerFactorsWarning, stacklevel=3)
        fit = fit_table(table, n_factors, settings, self.covariance, splits, self.one_parent_refinement)
        if not fit.solution.converged:
            message = f"Linear CorEx was still improving after {self.max_iter} steps. Raise max_iter."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return self._publish(fit, scores)

    def _publish(self, fit: Fit, validation_scores: dict[int, float]) -> Self:
        solution, columns, margins = fit.solution, fit.columns, fit.margins
        self._state = fit
        self.validation_scores_ = validation_scores
        self.n_factors_ = self._n_features_out = len(solution.tcs)
        self.tc_, self.tcs_ = solution.tc, solution.tcs
        self.n_iter_, self.converged_ = solution.n_iter, solution.converged
        self.labels_ = np.where(columns.sign == 0, -1, solution.labels[columns.variable])
        self.correlations_ = columns.spread(solution.correlations)
        self.mutual_information_ = -0.5 * np.log1p(-(self.correlations_**2))
        self.components_ = np.zeros_like(self.correlations_)
        self.components_[:, columns.used] = solution.weights
        self.used_columns_ = columns.used
        self.empty_columns_ = self._names(np.flatnonzero(margins.observed == 0))
        self.constant_columns_ = self._names(np.flatnonzero((margins.observed > 0) & (columns.sign == 0)))
        original = columns.used[columns.variable]
        copies = np.flatnonzero((columns.sign != 0) & (original != np.arange(len(original))))
        self.duplicate_columns_ = dict(zip(self._names(copies), self._names(original[copies]), strict=True))
        return self

    def _names(self, positions: Array) -> list[str | int]:
        names = getattr(self, "feature_names_in_", None)
        return (positions if names is None else names[positions]).tolist()
