"""Train the predictor on training patients, and calibrate it on validation patients."""

from pathlib import Path

from wardflow.config import ecg_models
from wardflow.ecg.signals import Signals
from wardflow.evaluation.binary import count_patients
from wardflow.evaluation.calibration import Calibrator
from wardflow.files import write_json
from wardflow.methods.ecgnet.estimator import ECGNet
from wardflow.operations.ecg.cohort import Cohort
from wardflow.operations.ecg.metrics import enough_of_both, macro_metrics
from wardflow.operations.ecg.predictor import UNCALIBRATED, Predictor
from wardflow.privacy import shown
from wardflow.store import Store


def train_predictor(
    signals: Signals, config: ecg_models.Predictor, out: Path, store: Store, *, seed: int, device: str
) -> None:
    training, validation = Cohort.of(signals, "train"), Cohort.of(signals, "validation")
    checkpoint = store.folder([training.fingerprint(), config.model_dump(), seed]) / "checkpoint.safetensors"
    net = ECGNet(**config.model_dump(), random_state=seed, device=device)
    net.fit(training, training.labels, checkpoint=checkpoint)
    logits = net.decision_function(validation)
    # A line fitted to a handful of cases would be worse than the network's own risks.
    calibrators = {
        name: Calibrator.fit(truth, column) if enough_of_both(truth, validation.patients) else UNCALIBRATED
        for name, truth, column in zip(signals.label_names, validation.labels.T, logits.T, strict=True)
    }
    Predictor(net, calibrators, signals.contract).save(out)
    summary = {
        "weights": sum(parameter.numel() for parameter in net.network_.parameters()),
        "epochs": config.epochs,
        "training_cases": {
            name: shown(count_patients(truth, training.patients)[1])
            for name, truth in zip(signals.label_names, training.labels.T, strict=True)
        },
        "uncalibrated": [name for name, calibrator in calibrators.items() if calibrator is UNCALIBRATED],
        "validation": macro_metrics(validation.labels, logits, validation.patients, seed),
    }
    write_json(out / "summary.json", summary)
    checkpoint.unlink()
