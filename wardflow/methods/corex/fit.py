"""One fit of a reduced table, and what it says about new rows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from wardflow.methods.corex.blend import Estimates
from wardflow.methods.corex.covariance import LowRankCovariance
from wardflow.methods.corex.gaps import retained_share
from wardflow.methods.corex.margins import Array, Margins
from wardflow.methods.corex.refinement import one_parent_labels
from wardflow.methods.corex.selection import Split, best_blend
from wardflow.methods.corex.solver import Settings, Solution, solve, varimax
from wardflow.methods.corex.table import Columns, Table, chunks

Covariance = Literal["blended", "modular"]


@dataclass(frozen=True)
class Fit:
    margins: Margins
    columns: Columns
    solution: Solution
    correlation: LowRankCovariance

    @cached_property
    def covariance(self) -> LowRankCovariance:
        return self.correlation.scaled(self.margins.sd[self.columns.used])

    def scores(self, rows: Array) -> Array:
        return self.margins.filled(rows, self.columns.used) @ self.solution.weights.T

    def log_likelihood(self, rows: Array) -> Array:
        log_sd = np.log(self.margins.sd[self.columns.used])
        pieces = (self.margins.standardised(piece, self.columns.used) for piece in chunks(rows))
        return np.concatenate([self.correlation.log_density(z) - ~np.isnan(z) @ log_sd for z in pieces])


def fit_table(
    table: Table,
    n_factors: int,
    settings: Settings,
    covariance: Covariance,
    splits: Iterable[Split],
    refine: bool,
) -> Fit:
    """The `splits`, if there are any, choose the blend."""
    rotation = varimax(table.root.matrix[:n_factors])
    solution = solve(table.root, rotation, settings)
    retained = retained_share(table, solution)
    if covariance == "modular":
        correlation = LowRankCovariance.of_factors(solution.correlations, retained)
    else:
        estimates = Estimates(table.root, table.n_rows, solution)

        def estimates_of(split: Split) -> Estimates:
            if split.root is table.root:
                return estimates
            return Estimates(split.root, split.n_rows, split.solved(n_factors, settings))

        blend = best_blend(splits, estimates_of) or estimates.blend_without_held_out_rows()
        correlation = estimates.mixed(blend, retained)
    if refine:
        labels = one_parent_labels(table.root, table.n_rows, rotation, solution.correlations)
        solution = replace(solution, labels=labels)
    return Fit(table.margins, table.columns, solution, correlation)
