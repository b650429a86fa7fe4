import pytest

from wardflow.config.split import Split
from wardflow.core.manifest import Source
from wardflow.core.store import Store
from wardflow.ecg.config import EcgContract, EcgLabels
from wardflow.ecg.data.cohort import build_signals
from wardflow.ecg.data.validate import validate
from wardflow.ecg.models import config as ecg_models
from wardflow.ecg.models.predictor import SCORING, computing
from wardflow.ecg.models.train_predictor import train_predictor
from wardflow.ecg.scoring.model import Model
from wardflow.ecg.signals import Signals
from wardflow.ecg.sources.ingest import ingest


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
