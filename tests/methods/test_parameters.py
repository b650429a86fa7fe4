import numpy as np
import pytest

from wardflow.methods import GILClassifier, LinearCorex
from wardflow.methods.gil.policy import PolicySettings
from wardflow.methods.parameters import check_parameters


@pytest.mark.parametrize(
    ("kind", "name", "value", "allowed"),
    [
        (GILClassifier, "variant", "gill", "'gil', 'gil-ddpg', 'gil-d', 'gil-h', 'plain' or 'random'"),
        (GILClassifier, "dropout", 1, "less than 1"),
        (GILClassifier, "placeholder", np.nan, "a finite number"),
        (GILClassifier, "batch_size", "64", "a valid integer"),
        (GILClassifier, "units", (8, 0), "a valid integer or greater than 0"),
        (GILClassifier, "policy", {}, "an instance of PolicySettings"),
        (LinearCorex, "n_factors", 0, "greater than 0 or 'auto'"),
        (LinearCorex, "n_folds", 2.0, "a valid integer"),
        (LinearCorex, "one_parent_refinement", "no", "a valid boolean"),
    ],
)
def test_fit_names_a_wrong_parameter_and_what_it_may_be(kind, name, value, allowed):
    with pytest.raises(ValueError) as raised:
        kind(**{name: value}).fit(np.eye(4), [0, 1, 0, 1])
    assert str(raised.value) == (
        f"The {name!r} parameter of {kind.__name__} must be {allowed}. Got {value!r} instead."
    )


@pytest.mark.parametrize(
    ("kind", "given"),
    [
        (GILClassifier, {"units": [np.int64(8), 4], "dropout": np.float32(0.5), "weight_decay": 0}),
        (GILClassifier, {"random_state": np.random.RandomState(0), "policy": PolicySettings()}),
        (LinearCorex, {"n_factors": np.int32(2), "one_parent_refinement": np.True_}),
    ],
)
def test_what_a_parameter_search_passes_is_allowed_and_left_as_it_is(kind, given):
    check_parameters(estimator := kind(**given), kind)
    assert all(getattr(estimator, name) is value for name, value in given.items())
