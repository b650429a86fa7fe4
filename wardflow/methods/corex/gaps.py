"""How much filling gaps with the mean has weakened each variable's loadings.

Filling multiplies the correlation of two variables by κ = both / sqrt(first × second), in shares of rows
observed. With independent gaps κ is sqrt(first) × sqrt(second), so each loading shrinks by the root of its
observed share. Tests of one panel go missing together, κ is 1 and nothing shrinks. Fitting κ_ik = g_i g_k
within each factor covers both, and what lies between. Gaps that depend on the values stay uncorrected.
"""

import numpy as np
from scipy.sparse import csr_array

from wardflow.methods.corex.margins import Array
from wardflow.methods.corex.solver import Solution
from wardflow.methods.corex.table import Table


def retained_share(table: Table, solution: Solution) -> Array:
    """g², the share of each variable's explained variance that survived filling."""
    used, label = table.columns.used, solution.labels
    observed = table.margins.observed[used]
    if observed.min() == 1:
        return observed
    variable = np.arange(len(used))
    weight = solution.correlations[label, variable] ** 2 + 1e-9
    members = csr_array((weight, (variable, label)))
    overlap = np.zeros(len(used))
    for rows in table.shards():
        seen = ~np.isnan(rows[:, used]) / np.sqrt(observed)
        overlap += np.einsum("ni,ni->i", seen, (seen @ members)[:, label])
    total = np.bincount(label, weight)[label]
    alone = np.bincount(label)[label] == 1
    # The weighted mean of κ with the factor's other variables is g_i times the factor's mean g.
    kappa = np.maximum(overlap / table.n_rows - weight, 1e-12) / np.where(alone, 1, total - weight)
    share = kappa**2 * total / np.bincount(label, weight * kappa)[label]
    return np.where(alone, observed, share.clip(observed, 1))
