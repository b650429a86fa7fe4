"""One fit of a reduced table, and what it says about new rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from wardflow.methods.corex.covariance import LowRankCovariance
from wardflow.methods.corex.gaps import retained_share
from wardflow.methods.corex.margins import Array, Margins
from wardflow.methods.corex.refinement import one_parent_labels
from wardflow.methods.corex.solver import Solution, solve, varimax
from wardflow.methods.corex.table import Columns, Table, chunks


@dataclass(frozen=True)
class Settings:
    max_iter: int
    tol: float


@dataclass(frozen=True)
class Fit:
    margins: Margins
    columns: Columns
    solution: Solution
    retained: Array

    @cached_property
    def correlation(self) -> LowRankCovariance:
        return LowRankCovariance.of_factors(self.solution.correlations, self.retained)

    def scores(self, rows: Array) -> Array:
        return self.margins.filled(rows, self.columns.used) @ self.solution.weights.T

    def log_likelihood(self, rows: Array) -> Array:
        log_sd = np.log(self.margins.sd[self.columns.used])
        pieces = (self.margins.standardised(piece, self.columns.used) for piece in chunks(rows))
        return np.concatenate([self.correlation.log_density(z) - ~np.isnan(z) @ log_sd for z in pieces])


def fit_table(table: Table, n_factors: int, settings: Settings, refine: bool = False) -> Fit:
    rotation = varimax(table.root.matrix[:n_factors])
    solution = solve(table.root, rotation, settings.max_iter, settings.tol)
    retained = retained_share(table, solution)
    if refine:
        labels = one_parent_labels(table.root, table.n_rows, rotation, solution.correlations)
        solution = replace(solution, labels=labels)
    return Fit(table.margins, table.columns, solution, retained)
