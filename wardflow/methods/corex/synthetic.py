"""Tables with planted factors, for tests and benchmarks."""

import numpy as np

from wardflow.methods.corex.margins import Array


def modular_table(
    n_rows: int,
    n_variables: int,
    n_factors: int,
    snr: float,
    *,
    extra_parents: float = 0.0,
    uneven: bool = False,
    seed: int = 0,
) -> tuple[Array, Array]:
    """Equal blocks of variables, each a noisy copy of one factor, and each variable's main parent.

    `snr` is a variable's signal variance over its noise variance. `extra_parents` adds that many links per
    variable, each with half the main parent's variance at unchanged total signal. `uneven` gives variables
    random signs and scales, and an snr that is uniform between 0 and `snr`.
    """
    rng = np.random.default_rng(seed)
    variables = np.arange(n_variables)
    parents = variables * n_factors // n_variables
    shares = np.zeros((n_factors, n_variables))
    shares[parents, variables] = 1.0
    if extra_parents:
        children = rng.integers(n_variables, size=round(extra_parents * n_variables))
        others = (parents[children] + rng.integers(1, n_factors, size=len(children))) % n_factors
        shares[others, children] = 0.5
    ratio = rng.uniform(0, snr, n_variables) if uneven else snr
    table = rng.standard_normal((n_rows, n_factors)) @ np.sqrt(ratio * shares / shares.sum(axis=0))
    table += rng.standard_normal(table.shape)
    table /= np.sqrt(1 + ratio)
    if uneven:
        table *= rng.choice([-1, 1], n_variables) * rng.lognormal(size=n_variables)
    return table, parents
