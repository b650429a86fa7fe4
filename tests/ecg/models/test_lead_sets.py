"""An ECG with few leads is scored by the network and the calibration for those leads, or is flagged."""

import numpy as np
import pytest
import torch
from pydantic import ValidationError

from tests.ecg.faults import write_ingested
from tests.ecg.models.test_models import make_store
from wardflow.core.store import Store
from wardflow.ecg.models import config
from wardflow.ecg.models.predictor import SCORING, Predictor, computing
from wardflow.ecg.models.recordings import Cohort
from wardflow.ecg.models.train_predictor import train_predictor
from wardflow.ecg.scoring.checks.contract import InputContract
from wardflow.ecg.scoring.model import NO_KNOWN_LEAD, OTHER_LEADS, Model
from wardflow.ecg.signals import Signals
from wardflow.waveforms.channels import LEADS

THREE = ("II", "V1", "V5")


def only(leads, signals):
    return np.where(np.isin(LEADS, leads)[:, None], signals, np.nan).astype(np.float32)


def scored(folder, scratch, signals, usual=LEADS):
    unchecked = InputContract(list(usual), None, None, None)
    scores = Model(folder).score_checked(write_ingested(scratch / "ingested", signals), unchecked, None)
    return scores.assign(flagged=scores["caution"].str.contains(OTHER_LEADS))


@pytest.mark.parametrize("leads", [THREE, ("I",)])
def test_scoring_is_calibrated_for_each_set_on_the_patients_that_calibrated_it(sample_study, tmp_path, leads):
    validation = Cohort.of(Signals(sample_study / "signals"), "validation")
    ecgs = only(leads, validation.signals.crops(validation.positions, 0, 1000))
    predictor = Predictor.load(sample_study / "predictor")
    risks = predictor.risks(ecgs)
    np.testing.assert_allclose(risks.mean(axis=0), validation.labels.mean(axis=0), atol=0.004)
    np.testing.assert_allclose(predictor.logits(torch.tensor(ecgs[:3])).sigmoid(), risks[:3], atol=1e-5)
    whole = validation.signals[validation.positions[0]]
    briefly = np.where(np.arange(1000) < 100, whole, only(leads, whole))
    scores = scored(sample_study, tmp_path, [whole, ecgs[0], only(["V2", *leads], whole), briefly])
    expected = [predictor.risks([whole])[0], risks[0]]
    np.testing.assert_allclose(scores.filter(like="risk_")[:2], expected, atol=1e-5)
    assert scores["flagged"].tolist() == [False, False, True, True]


def test_an_archive_of_three_leads_ignores_others_and_calibrates_the_set_that_it_names(tmp_path):
    signals = make_store(tmp_path / "signals", (24, 4, 0), spoil=lambda signal: only(THREE, signal))
    settings = config.Predictor(epochs=1, width=4, seeds=2, lead_sets=[["V5", "II"], THREE, ["I"]])
    with computing(SCORING):
        train_predictor(
            signals, settings, tmp_path / "predictor", Store(tmp_path / "store"), seed=0, device="cpu"
        )
    assert list(Predictor.load(tmp_path / "predictor").lead_sets) == [("II", "V5")]
    whole = make_store(tmp_path / "whole", (1, 0, 0))[0]
    ecgs = [only(leads, whole) for leads in (LEADS, THREE, ("II", "V5"), ("II", "V1"), ("I",))]
    scores = scored(tmp_path, tmp_path, ecgs, THREE)
    risks = scores.filter(like="risk_").to_numpy()
    np.testing.assert_allclose(risks[0], risks[1], atol=1e-5)
    assert scores["flagged"].tolist() == [False, False, False, True, False]
    assert scores["not_scored"].fillna("").tolist() == [""] * 4 + [NO_KNOWN_LEAD]
    assert np.isnan(risks[4]).all()


@pytest.mark.parametrize(
    ("leads", "said"), [([], "one or more"), (["MLII"], "one or more"), (["I", "II"], "one or all")]
)
def test_a_set_that_no_ecg_can_have_is_refused(leads, said):
    with pytest.raises(ValidationError, match=said):
        config.Predictor(lead_sets=[leads])
    assert config.Predictor(lead_sets=[LEADS[::-1], LEADS[:6]]).lead_sets == (LEADS, LEADS[:6])
