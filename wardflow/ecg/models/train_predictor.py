"""Train the predictor on training patients, and calibrate it on validation patients."""

from pathlib import Path

import numpy as np

from wardflow.core.own_code.sources import OwnCode
from wardflow.core.privacy import shown
from wardflow.core.progress import progress
from wardflow.core.store import Store
from wardflow.core.summary import write_summary
from wardflow.ecg.models import config as ecg_models
from wardflow.ecg.models.metrics import has_cases_and_controls, macro_metrics
from wardflow.ecg.models.own_network import OwnNetwork
from wardflow.ecg.models.predictor import UNCALIBRATED, Predictor
from wardflow.ecg.models.recordings import Cohort
from wardflow.ecg.results import PredictorSummary
from wardflow.ecg.signals import Signals
from wardflow.evaluation.binary import count_patients
from wardflow.evaluation.calibration import Calibrator
from wardflow.methods.ecgnet.estimator import ECGNet

_MAX_HEAD_RECORDS = 50_000  # their features are held in memory


def train_predictor(
    signals: Signals, config: ecg_models.Predictor, out: Path, store: Store, *, seed: int, device: str
) -> None:
    training = Cohort.of(signals, "train")
    net, learnt = _network(signals, config, store, seed, device)
    output_of = {name.casefold(): output for output, name in enumerate(learnt)}
    sample = training.at_most(_MAX_HEAD_RECORDS, seed)
    progress(f"Predictor: fitting the last layer to {len(sample):,} whole ECGs")
    net.refit_head(sample, sample.labels, [output_of.get(name.casefold()) for name in signals.label_names])
    write_summary(out, _calibrate(net, signals, config.epochs, out, seed))


def tried_network(
    signals: Signals, config: ecg_models.EcgModels, root: Path, scratch: Path, seed: int
) -> OwnNetwork:
    """The user's module, not yet trained, once a few ECGs have shown it to be usable."""
    code = OwnCode.gather(root, config.network, "ecg.network")
    net = OwnNetwork.new(code, config.network, signals.label_names, seed, config.compute.device)
    net.require_usable(Cohort.of(signals, "train"), scratch)
    return net


def train_own_predictor(
    signals: Signals, config: ecg_models.EcgModels, root: Path, out: Path, scratch: Path, seed: int
) -> None:
    """`train_predictor` for the user's module, whose code lies in the workspace `root` or is installed."""
    training, plan = Cohort.of(signals, "train"), config.predictor
    net = tried_network(signals, config, root, scratch / "untrained", seed)
    if epochs := 0 if config.network.weights else plan.epochs:
        net.fit(training, epochs, plan.learning_rate, seed)
        net.require_usable(training, scratch / "trained")
    write_summary(
        out, _calibrate(net, signals, epochs, out, seed) | {"import_path": net.network_.own.code.import_path}
    )


def _calibrate(
    net: ECGNet | OwnNetwork, signals: Signals, epochs: int, out: Path, seed: int
) -> PredictorSummary:
    """Store the network in `out`, with a calibration for each label."""
    training, validation = Cohort.of(signals, "train"), Cohort.of(signals, "validation")
    logits = net.decision_function(validation)
    # A line fitted to a handful of cases would be worse than the network's own risks.
    calibrators = {
        name: Calibrator.fit(truth, column)
        if has_cases_and_controls(truth, validation.patients)
        else UNCALIBRATED
        for name, truth, column in zip(signals.label_names, validation.labels.T, logits.T, strict=True)
    }
    Predictor(net, calibrators, signals.contract).save(out)
    return {
        "weights": sum(parameter.numel() for parameter in net.network_.parameters()),
        "epochs": epochs,
        "training_cases": {
            name: shown(count_patients(truth, training.patients)[1])
            for name, truth in zip(signals.label_names, training.labels.T, strict=True)
        },
        "uncalibrated": [name for name, calibrator in calibrators.items() if calibrator is UNCALIBRATED],
        "validation": macro_metrics(validation.labels, logits, validation.patients, seed),
    }


def _network(
    signals: Signals, config: ecg_models.Predictor, store: Store, seed: int, device: str
) -> tuple[ECGNet, list[str]]:
    """A network of the archive's findings, or of its labels if it has none, and the names of its outputs.

    Findings do not depend on the choice of labels, so another choice finds this network in the store.
    """
    cohort = Cohort(signals, np.flatnonzero(signals.records["split"] == "train"))
    if signals.finding_names:
        names, targets = signals.finding_names, signals.findings[cohort.positions].astype(np.float32)
    else:
        cohort = Cohort.of(signals, "train")
        names, targets = signals.label_names, cohort.labels
    key = [cohort.fingerprint(targets), config.model_dump(), seed]

    def train(folder: Path) -> None:
        checkpoint = store.folder([*key, "checkpoint"]) / "checkpoint.safetensors"
        net = ECGNet(**config.model_dump(), random_state=seed, device=device)
        net.fit(cohort, targets, checkpoint=checkpoint).save(folder)
        checkpoint.unlink()

    return ECGNet.load(store.cached(key, train), device), names
