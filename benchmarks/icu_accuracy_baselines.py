"""The baselines of icu_accuracy.py: LightGBM on features from pandas, sharing no feature code with wardflow.

They train on every patient outside the fold, whereas wardflow holds some out to choose and calibrate.
"""

import lightgbm as lgb
import numpy as np
import pandas as pd

SHARED = {"num_threads": 1, "verbosity": -1, "force_col_wise": True, "max_bin": 63, "seed": 0}
HOURLY = {"learning_rate": 0.05, "num_leaves": 31, "min_data_in_leaf": 500, "feature_fraction": 0.3}
ONCE = {"learning_rate": 0.02, "num_leaves": 16, "min_data_in_leaf": 20, "feature_fraction": 0.1}
SUMMARIES = ["first", "last", "min", "max", "mean", "std", "count"]


def hourly_features(grid):
    """Carried values, counts and gaps of every variable, and 6 h and 24 h windows of the vitals."""
    values, stay = pd.DataFrame(grid.values), grid.stay_of_row
    seen, hour = values.notna(), grid.hour.astype(np.float32)[:, None]
    carried = values.groupby(stay).ffill()
    gaps = hour - pd.DataFrame(np.where(seen, hour, np.nan)).groupby(stay).ffill()
    vitals = carried.loc[:, [variable.group == "vital" for variable in grid.spec.variables]].groupby(stay)
    windows = [
        getattr(vitals.rolling(hours, min_periods=1), statistic)()
        for hours in (6, 24)
        for statistic in ("min", "max", "mean")
    ]
    parts = [carried, seen.groupby(stay).cumsum(), gaps, *windows, grid.statics[stay], hour]
    return np.hstack([np.asarray(part, dtype=np.float32) for part in parts])


def stay_features(grid):
    """Seven summaries of every variable over the stay, its first day and its second."""
    values, stay = pd.DataFrame(grid.values), grid.stay_of_row
    parts = [
        values[hours].groupby(stay[hours]).agg(SUMMARIES).reindex(range(len(grid.stays)))
        for hours in (grid.hour <= 48, grid.hour <= 24, (grid.hour > 24) & (grid.hour <= 48))
    ]
    return np.hstack([*(part.to_numpy(dtype=np.float32) for part in parts), grid.statics])


def regress_utility(matrix, gain, training, held_out):
    """Scores of 150 trees that regress the gain of an alarm, and alerts wherever that gain is positive."""
    dataset = lgb.Dataset(matrix[training], gain[training])
    score = lgb.train({**SHARED, **HOURLY, "objective": "l2"}, dataset, 150).predict(matrix[held_out])
    return score, score > 0


def extra_trees(matrix, labels, training, held_out):
    dataset = lgb.Dataset(matrix[training], labels[training])
    params = {**SHARED, **ONCE, "objective": "binary", "extra_trees": True, "lambda_l2": 10}
    return lgb.train(params, dataset, 700).predict(matrix[held_out])
