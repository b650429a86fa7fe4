"""A user's ICU features and classifier: what is refused, and what is stored."""

import numpy as np
import pytest

from tests.stages import run_stages
from tests.support import make_workspace
from wardflow.config.imported import Imported
from wardflow.core.errors import ConfigError
from wardflow.core.files import hash_tree
from wardflow.core.own_code.sources import OwnCode
from wardflow.core.workspace import Workspace
from wardflow.icu.grid import read_grids
from wardflow.icu.models.own_classifier import OwnClassifier
from wardflow.icu.models.own_features import OwnFeatures
from wardflow.icu.models.predictors.classifier import Classifier
from wardflow.icu.synthetic import write_hospital

pytestmark = pytest.mark.slow

MODELS = """
import gzip, json, pickle
import numpy as np
from sklearn.ensemble import BaggingClassifier
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

class Plain:
    def fit(self, X, y):
        self.w = (X[y == 1].mean() - X[y == 0].mean()).to_numpy()
    def decision_function(self, X):
        return X.to_numpy() @ self.w

class Json(Plain):
    def save(self, folder):
        (folder / "w.json").write_text(json.dumps(self.w.tolist()))
    def load(self, folder):
        self.w = np.array(json.loads((folder / "w.json").read_text()))

class Pickled(Json):
    def save(self, folder):
        (folder / "w").write_bytes(pickle.dumps(self.w.tolist(), 0))

class Zipped(Plain):
    def save(self, folder):
        (folder / "w").write_bytes(gzip.compress(pickle.dumps(self)))
    @classmethod
    def load(cls, folder):
        return pickle.loads(gzip.decompress((folder / "w").read_bytes()))

class Forgetful(Json):
    def load(self, folder):
        super().load(folder)
        self.w = self.w.round()

class Batchwise(Plain):
    def decision_function(self, X):
        return super().decision_function(X - X.mean())

class NoRisks(Plain):
    predict_proba = Plain.decision_function

def pulse(X):
    return X.filter(like="heart_rate")

def piped():
    return make_pipeline(FunctionTransformer(pulse), RidgeClassifier())

class Ridge(RidgeClassifier):
    pass

def parallel():
    return BaggingClassifier(Ridge(), 2, max_features=20, n_jobs=2)

def with_lambda():
    return make_pipeline(FunctionTransformer(lambda X: X.iloc[:, :5]), RidgeClassifier())
"""


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    write_hospital(folder / "export", stays=150)
    root = make_workspace(folder / "study", {"icu": {"source": {"path": str(folder / "export")}}})
    run_stages(Workspace(root), "icu_grid")
    return list(read_grids(root / "data/icu/grid", "train"))


def tried(folder, training, expression):
    (folder / "mine.py").write_text(
        f"import numpy as np\ndef f(h):\n    g = h.groupby('stay_id').heart_rate\n    return {expression}"
    )
    return OwnFeatures.tried_on(OwnCode.gather(folder, Imported(import_path="mine.f")), training, 0)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("g.shift(-1)", "looks ahead"),
        ("g.bfill()", "looks ahead"),
        ("g.transform('size')", "looks ahead"),
        ("g.rolling(3, 1, center=True).mean().droplevel(0)", "looks ahead"),
        ("h.groupby('stay_id').lactate.transform('max')", "'lactate' looks ahead"),
        ("h.heart_rate.shift(1)", "other stays"),
        ("h.heart_rate - h.heart_rate.mean()", "other stays"),
        ("h.stay_id.rename('n')", "other stays"),
        ("h.heart_rate + np.random.rand(len(h))", "other values each time"),
        ("{str(h.age.sum()): h.age}", "other columns for other stays"),
        ("g.rolling(3).mean()", "droplevel"),
        ("h.heart_rate.dropna()", "the rows and the index"),
        ("h.heart_rate.astype(str)", "columns of numbers"),
        ("h.label", "AttributeError in mine.py, line 4"),
    ],
)
def test_a_faulty_feature_is_refused(tmp_path, training, expression, message):
    with pytest.raises(ConfigError, match=message):
        tried(tmp_path, training, expression)


def test_a_causal_feature_passes_in_any_order_of_rows(tmp_path, training):
    tried(tmp_path, training, "g.rolling(6, 2).std().droplevel(0)")
    grid, rows = training[0], np.arange(0, len(training[0].hour), 3)
    found = tried(tmp_path, training, "(2 * h.heart_rate)[::-1]").features(grid, rows)
    expected = 2 * grid.values[rows, grid.spec.variable_names.index("heart_rate")]
    np.testing.assert_array_equal(found.matrix[:, 0], expected)


def train(folder, training, out="out", **keys):
    (folder / "mine.py").write_text(MODELS)
    config = Classifier(**keys)
    return OwnClassifier.train(
        OwnCode.gather(folder, config), config, training, None, 0, folder / out, trial=True
    )


@pytest.mark.parametrize(
    ("path", "filled", "weighted"),
    [
        ("mine.Plain", True, False),
        ("mine.Json", True, False),
        ("mine.piped", True, True),
        ("mine.parallel", True, True),
        ("sklearn.tree.ExtraTreeClassifier", False, True),
    ],
)
def test_a_classifier_learns_and_is_stored_as_the_same_bytes(tmp_path, training, path, filled, weighted):
    for out in ("a", "b"):
        summary = train(tmp_path, training, out, import_path=path)
    assert (summary["filled"], summary["weighted"]) == (filled, weighted)
    assert hash_tree(tmp_path / "a") == hash_tree(tmp_path / "b")
    grid = training[0]
    scores = OwnClassifier.load(tmp_path / "a").logits(grid, np.arange(len(grid.hour)))
    assert scores[grid.labels == 1].mean() > scores[grid.labels == 0].mean()


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("mine.Pickled", "stores itself as a pickle"),
        ("mine.Zipped", "stores itself as a pickle"),
        ("mine.with_lambda", "for want of its own `save` and `load`"),
        ("mine.Forgetful", "scores otherwise once it is stored"),
        ("mine.Batchwise", "another score alone"),
        ("mine.NoRisks", "finite probabilities"),
        ("sklearn.linear_model.Ridge", "`predict_proba` or `decision_function`"),
    ],
)
def test_a_faulty_classifier_is_refused(tmp_path, training, path, message):
    with pytest.raises(ConfigError, match=message):
        train(tmp_path, training, import_path=path)


def test_a_model_that_keeps_patients_rows_needs_consent(tmp_path, training):
    path = "sklearn.neighbors.KNeighborsClassifier"
    with pytest.raises(ConfigError, match="may_keep_rows"):
        train(tmp_path, training, import_path=path)
    assert train(tmp_path, training, import_path=path, may_keep_rows=True)["import_path"] == path
