import pytest

from tests.ecg.data_steps import run_data_steps
from wardflow.core.store import Store
from wardflow.ecg.models import config as ecg_models
from wardflow.ecg.models.predictor import SCORING, computing
from wardflow.ecg.models.train_predictor import train_predictor
from wardflow.ecg.scoring.model import Model
from wardflow.ecg.signals import Signals


@pytest.fixture(scope="session")
def sample_study(once, real_data):
    """A small predictor of PTB-XL's sample, beside its `ingest`, `signals` and `contract`."""

    def build(work):
        run_data_steps(real_data("ptb-xl-sample"), "ptb-xl", work, work)
        store, small = Store(work / "store"), ecg_models.Predictor(epochs=6, width=12)
        signals = Signals(work / "signals")
        with computing(SCORING):
            train_predictor(signals, small, work / "predictor", store, seed=0, device="cpu")
        patients = set(signals.records.query("split == 'train'")["patient_id"])
        Model(work).write_contract(work / "ingest", patients, work / "contract")

    return once("ecg-sample", build)
