from dataclasses import replace

import numpy as np
import pytest

from tests.icu.data.test_features import TASKS, all_rows, random_grid
from wardflow.icu.data.features import features
from wardflow.icu.data.features_habits import (
    Usual,
    delayed,
    masks_only,
    panels,
    randomly_thinned,
    thinned,
    values_only,
    with_usual_timing,
    with_usual_value,
)

FIRST_TWO = np.array([True, True, False, False, False])


@pytest.fixture
def grid():
    return random_grid(TASKS[0], lengths=(1, 400, 7, 600))


def assert_consistent(grid):
    absent = np.isnan(grid.values)
    assert np.array_equal(absent, grid.counts == 0) and np.array_equal(absent, grid.reasons > 0)


def test_every_variable_is_in_one_panel(grid):
    variables = (*grid.spec.variables, replace(grid.spec.variables[0], name="culture", group="order"))
    found = panels(replace(grid.spec, variables=variables))
    assert list(found) == ["vital signs", "blood count", "chemistry", "orders"]
    assert (np.sum(list(found.values()), axis=0) == 1).all()


def test_thinning_loses_its_share_of_the_chosen_variables_and_invents_nothing(grid):
    random = np.random.default_rng(0)
    thin = thinned(grid, FIRST_TWO, 0.3, random)
    assert (thin.counts[:, :2] > 0).sum() / (grid.counts[:, :2] > 0).sum() == pytest.approx(0.7, abs=0.04)
    np.testing.assert_array_equal(thin.values[:, 2:], grid.values[:, 2:])
    for changed in (thin, randomly_thinned(grid, random)):
        kept = ~np.isnan(changed.values)
        assert (
            np.array_equal(changed.values[kept], grid.values[kept]) and kept.sum() < (grid.counts > 0).sum()
        )
        assert_consistent(changed)


@pytest.mark.parametrize("delay_h", [1, 9])
def test_a_delay_shifts_within_each_stay(grid, delay_h):
    late = delayed(grid, FIRST_TWO, delay_h)
    expected = grid.values.copy()
    for stay in np.split(expected, grid.offsets[1:-1]):
        stay[:, :2] = np.vstack([np.full((delay_h, 2), np.nan), stay[:, :2]])[: len(stay)]
    np.testing.assert_array_equal(late.values, expected)
    assert_consistent(late)


def test_masks_only_forgets_the_values(grid):
    one, other = (masks_only(g) for g in (grid, replace(grid, values=grid.values * 2)))
    np.testing.assert_array_equal(
        features(one, all_rows(grid)).matrix, features(other, all_rows(grid)).matrix
    )
    assert np.array_equal(one.counts, grid.counts)


def test_values_only_forgets_a_repeat_of_the_same_value(grid):
    usual = Usual.of([grid])
    once = values_only(grid, usual)
    assert (once.counts == 1).all()
    np.testing.assert_array_equal(values_only(once, usual).values, once.values)
    assert np.array_equal(once.values[grid.counts > 0], grid.values[grid.counts > 0])


def test_the_usual_stay_is_the_median_one(grid):
    usual = Usual.of([grid.take(np.array([1])), grid.take(np.array([3]))])
    assert usual.interval_h["heart_rate"] == 1 and usual.interval_h["wbc"] == 5
    assert usual.value["heart_rate"] == pytest.approx(75, abs=4) and "creatinine" not in usual.value
    ordinary = with_usual_value(grid, "wbc", usual)
    assert np.array_equal(ordinary.counts, grid.counts) and np.nanstd(ordinary.values[:, 2]) < 1e-4
    regular = with_usual_timing(grid, "wbc", usual)
    assert np.flatnonzero(regular.take(np.array([2])).counts[:, 2]).tolist() == [2]
    assert_consistent(regular)
