"""A user's torch module as the ECG predictor."""

import subprocess
import sys

import cloudpickle
import numpy as np
import pytest
import safetensors.torch
from sklearn.metrics import roc_auc_score

from tests.own.examples import NETWORK, TRAINED_NETWORK, write_modules
from tests.stages import run_stages
from tests.support import make_workspace
from wardflow.core.errors import ConfigError
from wardflow.core.files import read_json
from wardflow.core.workspace import Workspace
from wardflow.ecg.models.config import EcgModels
from wardflow.ecg.models.predictor import Predictor
from wardflow.ecg.models.recordings import Cohort
from wardflow.ecg.models.train_predictor import train_own_predictor
from wardflow.ecg.signals import Signals

pytestmark = pytest.mark.slow

MODULES = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, outputs):
        super().__init__()
        self.head = nn.LazyLinear(outputs)
    def forward(self, x):
        return self.head(x.flatten(1))

class Detached(Net):
    def forward(self, x):
        return super().forward(x.detach())

class Batchwise(Net):
    def forward(self, x):
        return super().forward(x - x.mean(dim=0))

class Wide(Net):
    def __init__(self):
        super().__init__(99)

class Pickled(Net):
    def save(self, folder):
        torch.save(self.state_dict(), folder / "w.pt")
    def load(self, folder):
        self.load_state_dict(torch.load(folder / "w.pt"))
"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    ecg = {
        "source": {"format": "files", "path": "data/synthetic/ecg"},
        "drvae": {"epochs": 1, "betas": [100], "morphs": 0, "latents": 2},
        **NETWORK["ecg"],
    }
    root = make_workspace(tmp_path_factory.mktemp("own") / "study", {"synthetic": {"ecgs": 120}, "ecg": ecg})
    write_modules(root)
    (root / "mine.py").write_text(MODULES)
    run_stages(Workspace(root), "ecg_evaluate")
    return root


def train(root, folder, network):
    config = EcgModels(network=network, predictor={"epochs": 1})
    train_own_predictor(Signals(root / "data/ecg/signals"), config, root, folder / "out", folder, 0)
    return Predictor.load(folder / "out")


def test_the_example_learns_and_is_explained(root):
    training = Cohort.of(Signals(root / "data/ecg/signals"), "train")
    logits = Predictor.load(root / "models/ecg/predictor").net.decision_function(training)
    assert roc_auc_score(training.labels, logits) > 0.8
    assert read_json(root / "models/ecg/drvae/summary.json")["skipped"] is None


def test_any_length_is_scored_and_nothing_is_not(root):
    predictor, signal = Predictor.load(root / "models/ecg/predictor"), Signals(root / "data/ecg/signals")[0]
    strip = signal[:, :1000]
    risks = predictor.risks([strip, np.tile(strip, 2), strip[:, :400], np.full_like(strip, np.nan)])
    np.testing.assert_allclose(risks[0], risks[1], atol=1e-5)
    assert np.isfinite(risks[2]).all() and np.isnan(risks[3]).all()


def test_a_worker_without_the_module_scores_the_same(root):
    predictor, signal = Predictor.load(root / "models/ecg/predictor"), Signals(root / "data/ecg/signals")[0]
    job = "import pickle, sys; p, x = pickle.load(sys.stdin.buffer); print(p.risks([x])[0, 0])"
    risk = subprocess.check_output([sys.executable, "-c", job], input=cloudpickle.dumps((predictor, signal)))
    assert float(risk) == pytest.approx(predictor.risks([signal])[0, 0], abs=1e-6)


def test_trained_weights_are_kept_and_read_by_their_labels(root, tmp_path):
    first, signal = Predictor.load(root / "models/ecg/predictor"), Signals(root / "data/ecg/signals")[0]
    state = first.net.network_.module.state_dict()
    state |= {name: state[name].flip(0) for name in ("head.weight", "head.bias")}
    safetensors.torch.save_file(state, root / "net.safetensors")
    network = NETWORK["ecg"]["network"] | TRAINED_NETWORK["ecg"]["network"]
    with pytest.raises(ConfigError, match="lacks the label"):
        train(root, tmp_path, network | {"outputs": ["other"]})
    second = train(root, tmp_path, network | {"outputs": first.labels[::-1]})
    np.testing.assert_allclose(second.risks([signal]), first.risks([signal]), atol=1e-5)


def test_a_module_without_a_mask_and_with_lazy_layers_is_stored(root, tmp_path):
    assert np.isfinite(train(root, tmp_path, "mine.Net").risks([np.ones((12, 1000))])).all()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Detached", "no gradient"),
        ("Batchwise", "alone than among others"),
        ("Wide", "logits shaped"),
        ("Pickled", "as a pickle"),
    ],
)
def test_a_faulty_module_is_refused_before_it_trains(root, tmp_path, name, message):
    with pytest.raises(ConfigError, match=message):
        train(root, tmp_path, f"mine.{name}")
    assert not (tmp_path / "trained").exists()
