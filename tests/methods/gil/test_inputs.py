import numpy as np
import pandas as pd
import pytest
from scipy import stats

from wardflow.methods.gil.batches import balanced_batches, shuffled_batches
from wardflow.methods.gil.cases import Cases, hold_out, read_sequences
from wardflow.methods.gil.encoding import Scaler, encode


def scale(column, scaling):
    cases = Cases(column[:, None].astype(np.float32), np.ones(len(column), dtype=int))
    return encode(cases, Scaler.fit(cases.rows, scaling), "values", -5.0, None).values[:, 0]


def test_scaling_gives_normal_scores_or_clipped_z_scores():
    skewed = np.random.default_rng(0).lognormal(size=5000)
    np.testing.assert_allclose(scale(skewed, "standard"), stats.zscore(skewed).clip(-4, 4), atol=1e-5)
    normal_scores = stats.norm.ppf((stats.rankdata(skewed) - 0.5) / 5000)
    assert np.quantile(np.abs(scale(skewed, "quantile") - normal_scores), 0.95) < 0.05


@pytest.mark.parametrize("scaling", ["quantile", "standard"])
def test_a_constant_scales_to_zero_and_a_missing_value_to_the_placeholder(scaling):
    assert scale(np.array([7, np.nan, 7]), scaling).tolist() == [0, -5, 0]


def test_without_scaling_values_pass_unchanged():
    assert scale(np.array([255, np.nan, -0.25, 0]), "none").tolist() == [255, -5, -0.25, 0]
    assert Scaler.fit(np.array([[1, np.nan]]), "none").never_observed.tolist() == [False, True]


def test_history_is_each_stays_own_forward_fill(stays):
    sequences = [sequence[1:] for sequence in stays[0]]
    cases = read_sequences(sequences)
    scaler = Scaler.fit(cases.rows, "quantile")
    plain, history = (encode(cases, scaler, inputs, -5.0, None) for inputs in ("values", "history"))
    stay = np.repeat(np.arange(len(sequences)), cases.lengths)
    carried = pd.DataFrame(plain.values).where(plain.observed).groupby(stay).ffill().fillna(-5)
    np.testing.assert_array_equal(history.values, carried)


def test_column_major_input_is_encoded_row_by_row(stays):
    cases = read_sequences([np.asfortranarray(sequence) for sequence in stays[0]])
    data = encode(cases, Scaler.fit(cases.rows, "quantile"), "history", 0.0, None)
    assert all(array.flags.c_contiguous for array in (data.values, *data.context))


def test_gaps_follow_the_time_column():
    cases = read_sequences(
        [np.array([[0, np.nan], [0.5, 1], [2, np.nan], [9, np.nan]]), np.array([[3, np.nan]])]
    )
    scaler = Scaler.fit(cases.rows, "quantile")
    for time_column, expected in [(0, [0, 0, 1.5, 8.5, 0]), (None, [0, 0, 1, 2, 0])]:
        gaps = encode(cases, scaler, "history", 0.0, time_column).context[1][:, 1]
        np.testing.assert_allclose(np.expm1(4.0 * gaps), expected, rtol=0.01)
    with pytest.raises(ValueError, match="must not decrease"):
        encode(Cases(cases.rows, np.array([5])), scaler, "history", 0.0, 0)


def test_an_epoch_has_each_case_once_and_little_padding():
    rng = np.random.default_rng(0)
    lengths = rng.lognormal(3.5, 0.6, 3001).astype(int).clip(8, 336)
    batches = shuffled_batches(lengths, 128, rng)
    assert sorted(np.concatenate(batches)) == list(range(3001))
    assert min(map(len, batches)) >= 2
    assert sum(len(batch) * lengths[batch].max() for batch in batches) < 1.25 * lengths.sum()


def test_balanced_batches_are_half_one_class_then_half_the_other():
    rng = np.random.default_rng(0)
    classes = (rng.random(500) < 0.1).astype(int)
    for batch in balanced_batches(rng.integers(1, 50, 500), classes, 32, rng):
        assert classes[batch].tolist() == [0] * (len(batch) // 2) + [1] * (len(batch) // 2)


def test_holding_out_keeps_groups_whole_and_a_rare_class_in_training():
    groups = np.arange(202) // 2
    classes = np.where(groups == 100, 2, groups % 2)
    held = hold_out(classes, groups, 0.2, np.random.default_rng(0))
    assert np.bincount(classes[held], minlength=3).tolist() == [20, 20, 0]
    assert not set(groups[held]) & set(groups[~held])
