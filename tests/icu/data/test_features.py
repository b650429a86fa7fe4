from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from wardflow.icu.data.features import features
from wardflow.icu.data.features_clinical import clinical_series
from wardflow.icu.data.features_windows import STATISTICS, summarise
from wardflow.icu.data.sequences import channel_names, sequences
from wardflow.icu.grid import Grid, GridSpec, TaskSpec, Variable, offsets_of

GROUPS = {"heart_rate": "vital", "sbp": "vital", "wbc": "lab", "bun": "lab", "creatinine": "lab"}
TASKS = [TaskSpec("sepsis", True, lead_hours=6), TaskSpec("mortality", False, prediction_hour=48)]


def random_grid(task, lengths=(1, 40, 7, 60)):
    random = np.random.default_rng(0)
    variables = tuple(Variable(name, group, "1", 0, 300) for name, group in GROUPS.items())
    spec = GridSpec(variables, (Variable("age", "static", "a", 0, 120),), task)
    rows = sum(lengths)
    values = random.uniform(1, 150, (rows, len(GROUPS))).astype(np.float32)
    values[random.random(values.shape) > [0.9, 0.6, 0.2, 0.1, 0]] = np.nan
    seen = ~np.isnan(values)
    return Grid(
        spec,
        pd.DataFrame({"age": random.uniform(20, 90, len(lengths))}),
        offsets_of(np.array(lengths)),
        np.concatenate([np.arange(3, 3 + length, dtype=np.int32) for length in lengths]),
        values,
        (~seen).astype(np.uint8),
        (seen * random.integers(1, 4, seen.shape)).astype(np.uint8),
        random.integers(2, size=rows).astype(np.int8),
        np.ones(rows, dtype=bool),
    )


def all_rows(grid):
    return np.arange(len(grid.hour))


def slow_statistics(values, counts):
    times = np.flatnonzero(~np.isnan(values))
    if not len(times):
        return {**dict.fromkeys(STATISTICS, np.nan), "count": 0}
    seen, centred = values[times].astype(float), times - times.mean()
    return {
        "last": seen[-1],
        "since_h": len(values) - 1 - times[-1],
        "count": counts.sum(),
        "step": seen[-1] - seen[-2] if len(seen) > 1 else np.nan,
        "change": seen[-1] - seen[0],
        "min": seen.min(),
        "max": seen.max(),
        "mean": seen.mean(),
        "sum": seen.sum(),
        "sd": seen.std(),
        "slope": centred @ seen / (centred @ centred + 1),
        "excess": seen[-1] - seen.mean(),
    }


@pytest.mark.parametrize("window_h", [0, 1, 6, 24])
@pytest.mark.parametrize("step", [1, 5])
def test_windows_equal_a_slow_loop(window_h, step):
    grid = random_grid(TASKS[0])
    rows = all_rows(grid)[::step].copy()
    starts = grid.offsets[grid.stay_of_row[rows]]
    for values, counts in zip(grid.values.T.copy(), grid.counts.T.copy(), strict=True):
        found = np.empty((len(STATISTICS), len(rows)), dtype=np.float32)
        summarise(values, counts, rows, starts, window_h, np.arange(len(STATISTICS)), found)
        for row, start, column in zip(rows, starts, found.T, strict=True):
            window = slice(max(start, row - window_h + 1) if window_h else start, row + 1)
            expected = slow_statistics(values[window], counts[window])
            np.testing.assert_allclose(column, [expected[name] for name in STATISTICS], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("task", TASKS)
def test_a_stay_alone_and_cut_short_has_the_same_bits(task):
    grid = random_grid(task)
    whole, alone = features(grid, all_rows(grid)).matrix, grid.take(np.array([3]))
    for hours in (1, 2, 25, 59):
        arrays = {name: getattr(alone, name)[:hours] for name in ("hour", "values", "counts")}
        cut = replace(alone, offsets=np.array([0, hours]), **arrays)
        np.testing.assert_array_equal(features(cut, all_rows(cut)).matrix, whole[grid.offsets[3] :][:hours])
        np.testing.assert_array_equal(sequences(cut)[0], sequences(grid)[3][:hours])


@pytest.mark.parametrize("task", TASKS)
def test_neither_labels_nor_the_choice_of_rows_matter(task):
    grid = random_grid(task)
    rows = all_rows(grid)[3::7].copy()
    some = features(replace(grid, labels=1 - grid.labels), rows)
    np.testing.assert_array_equal(some.matrix, features(grid, all_rows(grid)).matrix[rows])
    assert some.names == features(grid, np.arange(0)).names


def test_masks_are_features():
    grid = random_grid(TASKS[0], lengths=(4,))
    grid.values[:, 2], grid.counts[:, 2] = [np.nan, 9, np.nan, 14], [0, 2, 0, 1]
    found = features(grid, all_rows(grid))
    table = pd.DataFrame(found.matrix, columns=found.names)
    np.testing.assert_array_equal(table["wbc.last"], [np.nan, 9, 9, 14])
    np.testing.assert_array_equal(table["wbc.since_h"], [np.nan, 0, 1, 0])
    np.testing.assert_array_equal(table["wbc.count"], [0, 2, 2, 3])
    np.testing.assert_array_equal(
        sequences(grid)[0][:, channel_names(grid.spec).index("wbc")], grid.values[:, 2]
    )


def test_scores_of_a_well_a_sick_and_an_unmeasured_patient():
    latest = {
        "heart_rate": [90, 131, np.nan],
        "resp_rate": [20, 25, np.nan],
        "temperature": [38, 35, np.nan],
        "sbp": [120, np.nan, np.nan],
        "sbp_cuff": [60, 90, np.nan],
        "platelets": [150, 49, np.nan],
        "creatinine": [1.1, 1.2, np.nan],
    }
    derived = clinical_series({name: np.array(values, dtype=np.float32) for name, values in latest.items()})
    assert derived["news"].tolist() == [0, 12, 0]
    assert derived["sirs"].tolist() == [0, 3, 0]
    assert derived["sofa"].tolist() == [0, 4, 0]
    np.testing.assert_allclose(derived["shock_index"], [0.75, 131 / 90, np.nan], rtol=1e-6)
