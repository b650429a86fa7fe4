"""How an ECG was stored must not move its score. The predictor is trained on real ECGs."""

import numpy as np
import pytest
from scipy.signal import resample
from sklearn.metrics import roc_auc_score

from tests.ecg import exports
from wardflow.core.forgotten import Forgotten
from wardflow.ecg.config import EcgData
from wardflow.ecg.scoring.model import Model
from wardflow.ecg.signals import Signals
from wardflow.ecg.sources.stored import ingest_for_scoring
from wardflow.waveforms.channels import LEADS
from wardflow.waveforms.recording import INVALID_INT16

CONFIG = EcgData(source={"format": "files", "path": "unused"})


def as_wfdb(path, microvolts, rate_hz=100, leads=range(12), names=LEADS, calibration="1000/mV", gap_ms=0):
    steps = np.rint(at_rate(microvolts, rate_hz)).astype("<i2")[list(leads)]
    steps[:, 4 * rate_hz : 4 * rate_hz + gap_ms * rate_hz // 1000] = INVALID_INT16
    lines = [f"{path.name}.dat 16 {calibration} 16 0 0 0 0 {names[lead]}\n" for lead in leads]
    path.with_suffix(".hea").write_text(
        f"{path.name} {len(lines)} {rate_hz} {steps.shape[1]}\n{''.join(lines)}"
    )
    steps.T.tofile(path.with_suffix(".dat"))


def at_rate(microvolts, rate_hz):
    mirrored = np.hstack([microvolts, microvolts[:, ::-1]])
    return resample(mirrored, 20 * rate_hz, axis=1)[:, : 10 * rate_hz]


def exported(writer, suffix, leads=LEADS):
    def write(path, microvolts):
        steps = dict(zip(LEADS, np.rint(at_rate(microvolts, 500) / 5).astype(int), strict=True))
        path.with_suffix(suffix).write_bytes(writer({lead: steps[lead] for lead in leads}))

    return write


FORMS = {
    "order": lambda *ecg: as_wfdb(*ecg, leads=range(11, -1, -1)),
    "case": lambda *ecg: as_wfdb(*ecg, names=[name.swapcase() for name in LEADS]),
    "unit": lambda *ecg: as_wfdb(*ecg, calibration="1/uV"),
    "250 Hz": lambda *ecg: as_wfdb(*ecg, rate_hz=250),
    "257 Hz": lambda *ecg: as_wfdb(*ecg, rate_hz=257),
    "1000 Hz": lambda *ecg: as_wfdb(*ecg, rate_hz=1000),
    "eight leads": lambda *ecg: as_wfdb(*ecg, leads=(0, 1, *range(6, 12))),
    "gap of 20 ms": lambda *ecg: as_wfdb(*ecg, gap_ms=20),
    "gap of 40 ms": lambda *ecg: as_wfdb(*ecg, gap_ms=40),
    "gap of 48 ms at 500 Hz": lambda *ecg: as_wfdb(*ecg, rate_hz=500, gap_ms=48),
    "MUSE": exported(exports.muse, ".xml", (*LEADS[:2], *LEADS[6:])),
    "DICOM": exported(exports.dicom, ".dcm"),
}


def risks(model, signals, indices, write, folder):
    (folder / "files").mkdir(parents=True)
    for number, index in enumerate(indices):
        write(folder / "files" / f"r{number}", signals[index].astype(float) * 1000)
    ingest_for_scoring(folder / "files", CONFIG, folder / "ingested", Forgotten())
    return model.score_ingested(folder / "ingested").filter(like="risk_").to_numpy()


@pytest.fixture(scope="module")
def scored(sample_study):
    signals = Signals(sample_study / "signals")
    model, test = Model(sample_study), signals.indices("test")
    assert roc_auc_score(signals.labels[test], model.predictor.risks([signals[i] for i in test])) > 0.75
    indices = [index for index in test if not signals.reasons(index).any()][:40]
    return lambda write, folder: risks(model, signals, indices, write, folder)


def test_the_form_of_a_record_moves_no_risk_by_two_hundredths(scored, tmp_path):
    clean = scored(as_wfdb, tmp_path / "clean")
    moved = {name: np.abs(scored(write, tmp_path / name) - clean).max() for name, write in FORMS.items()}
    assert {name: change for name, change in moved.items() if not change <= 0.02} == {}
