import numpy as np
import pytest

from wardflow.methods.corex.objective import Objective, normalised
from wardflow.methods.corex.solver import ascend
from wardflow.methods.corex.synthetic import modular_table
from wardflow.methods.corex.table import root_of_rows


def prepared(n_rows, n_variables, snr=1.0):
    table, _ = modular_table(n_rows, n_variables, 3, snr, extra_parents=0.3)
    table = (table - table.mean(axis=0)) / table.std(axis=0)
    return table, root_of_rows(table / np.sqrt(n_rows))


def start(root, seed=0, scale=0.4):
    return scale * np.random.default_rng(seed).standard_normal((3, len(root.matrix)))


@pytest.mark.parametrize("shape", [(50, 9), (8, 30), (6, 12_000)])
@pytest.mark.parametrize("copies_a_variable", [False, True])
def test_gradient_matches_central_differences(shape, copies_a_variable):
    _, root = prepared(*shape)
    objective, free = Objective(root.matrix, 3, np.float64), start(root)
    if copies_a_variable:
        free[0] += 30 * root.matrix[:, 2]
    steps = 1e-5 * np.eye(free.size).reshape(-1, *free.shape)
    numeric = [(objective(free - step)[0] - objective(free + step)[0]) / 2e-5 for step in steps]
    np.testing.assert_allclose(objective(free)[1].ravel(), numeric, rtol=1e-5, atol=1e-6)


def test_objective_matches_its_definition_with_sampled_noise():
    table, root = prepared(200, 9)
    free = start(root)
    y, variance = normalised(free)
    weights = np.sqrt(variance) * (y / root.eigenvalues) @ root.matrix
    x = np.tile(table, (2000, 1))
    z = x @ weights.T + np.random.default_rng(1).standard_normal((len(x), 3))
    power = (z**2).mean(axis=0)
    z /= np.sqrt(power)
    r = z.T @ x / len(x)
    b = r / (1 - r**2)
    residual = x - z @ b / (1 + (r * b).sum(axis=0))
    sampled = -0.5 * np.log((residual**2).mean(axis=0)).sum() - 0.5 * np.log(power).sum()
    assert Objective(root.matrix, 3, np.float64)(free)[0] == pytest.approx(sampled, abs=0.01)


def test_objective_is_zero_without_weights():
    _, root = prepared(50, 9)
    assert Objective(root.matrix, 3)(start(root, scale=0))[0] == 0


def test_objective_never_exceeds_the_total_correlation():
    table, root = prepared(60, 12)
    bound = -0.5 * np.linalg.slogdet(np.corrcoef(table.T))[1]
    objective = Objective(root.matrix, 3, np.float64)
    values = [objective(start(root, seed, 10 ** (seed % 4 - 2)))[0] for seed in range(100)]
    assert max(values) <= ascend(objective, start(root), 500, 1e-8).history[-1] <= bound


def test_single_precision_holds_when_a_factor_nearly_copies_a_variable():
    _, root = prepared(40, 200)
    free = start(root).astype(np.float32)
    free[0] = 3000 * root.matrix[:, 7]
    (value, slope), (exact, exact_slope) = (Objective(root.matrix, 3, kind)(free) for kind in ("f4", "f8"))
    assert value == pytest.approx(exact, abs=1e-4)
    np.testing.assert_allclose(slope, exact_slope, atol=1e-4)


def test_accepted_steps_never_lower_the_objective():
    _, root = prepared(40, 200, snr=0.2)
    history = ascend(Objective(root.matrix, 3), start(root), 500, 1e-7).history
    assert len(history) > 10
    assert (np.diff(history) >= 0).all()
