from dataclasses import replace

import lightgbm as lgb
import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from wardflow.methods.trees import BaggedTrees, Examples, TreeSettings

SETTINGS = TreeSettings(
    bags=3, rounds=40, learning_rate=0.2, leaves=6, feature_share=0.5, leaf_share=0.01, shrinkage=1
)


def examples(seed, rows=1000):
    """The class follows one value and one absence. The last column is never observed."""
    random = np.random.default_rng(seed)
    matrix = random.normal(size=(rows, 12)).astype(np.float32)
    absent = random.random(rows) < 0.5
    matrix[absent, 1] = matrix[:, -1] = np.nan
    return Examples(matrix, (matrix[:, 0] > 0) & absent, np.ones(rows))


def test_trees_learn_from_values_and_absences():
    trees, unseen = BaggedTrees.fit(examples, SETTINGS), examples(99)
    assert roc_auc_score(unseen.labels, trees.logits(unseen.matrix)) > 0.99
    assert trees.importance(12)[:2].sum() > 0.95


def test_weights_set_the_odds():
    even = Examples(np.zeros((100, 3), dtype=np.float32), np.arange(100) < 50, np.repeat([3.0, 1.0], 50))
    assert expit(BaggedTrees.fit(lambda _: even, SETTINGS).logits(even.matrix)) == pytest.approx(
        0.75, abs=1e-5
    )


def test_files_and_scores_do_not_depend_on_the_cores(tmp_path, monkeypatch):
    files, matrix = [], examples(99).matrix
    for cores in (1, 2):
        monkeypatch.setattr("os.cpu_count", lambda cores=cores: cores)
        (folder := tmp_path / str(cores)).mkdir()
        trees = BaggedTrees.fit(examples, SETTINGS)
        trees.save(folder)
        files.append({file.name: file.read_bytes() for file in folder.iterdir()})
        assert np.array_equal(BaggedTrees.load(folder).logits(matrix), trees.logits(matrix))
    assert files[0] == files[1]


def test_one_class_is_refused():
    with pytest.raises(ValueError, match="both classes"):
        BaggedTrees.fit(lambda bag: replace(examples(bag), labels=np.zeros(1000, dtype=bool)), SETTINGS)


@pytest.mark.parametrize("leaves", [2, 70])
def test_scores_and_importance_are_those_of_lightgbm(leaves):
    def noisy(bag):
        drawn = examples(bag)
        return replace(drawn, labels=drawn.labels ^ (np.random.default_rng(bag).random(1000) < 0.2))

    trees = BaggedTrees.fit(noisy, replace(SETTINGS, leaves=leaves, random_cuts=(False, True)))
    boosters = [lgb.Booster(model_str=text) for text in trees.bags]
    random, matrix = np.random.default_rng(0), examples(99, rows=2500).matrix
    cuts = boosters[0].trees_to_dataframe()["threshold"].dropna().clip(-9, 9).to_numpy(dtype=np.float32)
    cuts = cuts[np.abs(cuts) > 1e-30]  # LightGBM rounds smaller inputs to 0.
    awkward = np.concatenate([cuts, np.nextafter(cuts, 9), np.repeat([np.nan, 0, np.inf, -np.inf], 20)])
    matrix[500:] = random.choice(awkward, matrix[500:].shape)
    expected = np.mean([booster.predict(matrix, raw_score=True) for booster in boosters], axis=0)
    np.testing.assert_allclose(trees.logits(matrix), expected, atol=1e-12)
    gain = np.sum([booster.feature_importance("gain") for booster in boosters], axis=0)
    np.testing.assert_allclose(trees.importance(12), gain / gain.sum(), atol=1e-5)
