import pytest

from wardflow.config import ecg_models
from wardflow.config.ecg_data import EcgContract, EcgLabels
from wardflow.config.split import Split
from wardflow.ecg.cohort import build_signals
from wardflow.ecg.ingest import ingest
from wardflow.ecg.signals import Signals
from wardflow.ecg.validate import validate
from wardflow.manifest import Source
from wardflow.operations.ecg.model import Model
from wardflow.operations.ecg.predictor import SCORING, computing
from wardflow.operations.ecg.train import train_predictor
from wardflow.store import Store


@pytest.fixture(scope="session")
def sample_study(once, real_data):
    """A small predictor of PTB-XL's sample, beside its `ingest`, `signals` and `contract`."""

    def build(work):
        ingested, validated, stored = (work / step for step in ("ingest", "validate", "signals"))
        validated.mkdir(parents=True)
        stored.mkdir()
        store, small = Store(work / "store"), ecg_models.Predictor(epochs=6, width=12)
        ingest(Source.scan(real_data("ptb-xl-sample")), "ptb-xl", EcgLabels(), ingested, store)
        validate(ingested, validated, work, store, contract=EcgContract(), split=Split(), min_cases=5)
        build_signals(validated, EcgContract(), stored)
        signals = Signals(stored)
        with computing(SCORING):
            train_predictor(signals, small, work / "predictor", store, seed=0, device="cpu")
        patients = set(signals.records.query("split == 'train'")["patient_id"])
        Model(work).write_contract(ingested, patients, work / "contract")

    return once("ecg-sample", build)
