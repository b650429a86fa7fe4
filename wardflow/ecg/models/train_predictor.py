"""Train the predictor on training patients, and calibrate it on validation patients."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from wardflow.core.own_code.sources import OwnCode
from wardflow.core.parallel import spread
from wardflow.core.privacy import MIN_PATIENTS, shown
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
from wardflow.waveforms.channels import LEADS

Leads = tuple[str, ...]
Net = ECGNet | OwnNetwork

_MAX_HEAD_RECORDS = 50_000  # their features are held in memory
_SEED_STEP = (
    1000  # no member shares a seed with the second predictor of the morphs, or with a run of the next seed
)


def train_predictor(
    signals: Signals, config: ecg_models.Predictor, out: Path, store: Store, *, seed: int, device: str
) -> None:
    training = Cohort.of(signals, "train")
    net, narrow, learnt = _networks(signals, config, store, seed, device)
    output_of = {name.casefold(): output for output, name in enumerate(learnt)}
    like = [output_of.get(name.casefold()) for name in signals.label_names]
    sample = training.at_most(_MAX_HEAD_RECORDS, seed)
    progress(f"Predictor: fitting the last layer to {len(sample):,} whole ECGs")
    sets = [leads for leads in _useful_lead_sets(training, config) if leads in narrow]

    def refit(leads: Leads) -> ECGNet:
        if not leads:
            return net.refit_head(sample, sample.labels, like)
        having = training.with_only(leads).at_most(_MAX_HEAD_RECORDS, seed)
        return narrow[leads].refit_head(having, having.labels, like, thin=False)

    whole, *others = spread(refit, [(), *sets])
    lead_sets = dict(zip(sets, others, strict=True))
    write_summary(out, _calibrate(whole, lead_sets, signals, config.epochs, out, seed))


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
    summary = _calibrate(
        net, dict.fromkeys(_useful_lead_sets(training, plan), net), signals, epochs, out, seed
    )
    write_summary(out, summary | {"import_path": net.network_.own.code.import_path})


def _useful_lead_sets(training: Cohort, config: ecg_models.Predictor) -> list[Leads]:
    """Those that the contract admits, that enough training patients have, and that leave some lead out."""
    fewest, seen = training.signals.contract["min_leads"], training.present.any(axis=0).sum()
    return [
        leads
        for leads in config.lead_sets
        if fewest <= len(leads) < seen and len(set(training.with_only(leads).patients)) >= MIN_PATIENTS
    ]


def _calibrate(
    net: Net, lead_sets: Mapping[Leads, Net], signals: Signals, epochs: int, out: Path, seed: int
) -> PredictorSummary:
    """Store the networks in `out`, each with a calibration for each label."""
    training, validation = Cohort.of(signals, "train"), Cohort.of(signals, "validation")
    narrow = {
        leads: Predictor(each, _calibrators(each, validation.with_only(leads)), signals.contract)
        for leads, each in lead_sets.items()
    }
    raw = Predictor(net, dict.fromkeys(signals.label_names, UNCALIBRATED), signals.contract, narrow)
    # In a mixed archive, the main network is calibrated on the ECGs that it will score.
    own = next((rows for each, rows in raw.routes(validation.present) if each is raw), slice(0))
    predictor = replace(raw, calibrators=_calibrators(net, Cohort(signals, validation.positions[own])))
    predictor.save(out)
    risks = predictor.risks(validation)
    scored = ~np.isnan(risks).any(axis=1)
    return {
        "weights": sum(parameter.numel() for parameter in net.network_.parameters()),
        "epochs": epochs,
        "training_cases": {
            name: shown(count_patients(truth, training.patients)[1])
            for name, truth in zip(signals.label_names, training.labels.T, strict=True)
        },
        "uncalibrated": predictor.uncalibrated,
        "validation": macro_metrics(
            validation.labels[scored], risks[scored], validation.patients[scored], seed
        ),
    }


def _calibrators(net: Net, validation: Cohort) -> dict[str, Calibrator]:
    logits = net.decision_function(validation)
    scored = ~np.isnan(logits).any(axis=1)
    columns = zip(validation.signals.label_names, validation.labels[scored].T, logits[scored].T, strict=True)
    # A line fitted to a handful of cases would be worse than the network's own risks.
    return {
        name: Calibrator.fit(truth, column)
        if has_cases_and_controls(truth, validation.patients[scored])
        else UNCALIBRATED
        for name, truth, column in columns
    }


def _networks(
    signals: Signals, config: ecg_models.Predictor, store: Store, seed: int, device: str
) -> tuple[ECGNet, dict[Leads, ECGNet], list[str]]:
    """The main network, that of each lead set, and the names of their outputs.

    They learn the archive's findings, or its labels if it has none. Findings do not depend on the choice of labels,
    so another choice finds these networks in the store.
    """
    if signals.finding_names:
        cohort = Cohort(signals, np.flatnonzero(signals.records["split"] == "train"))
        names, targets = signals.finding_names, signals.findings.astype(np.float32)
    else:
        cohort, names, targets = Cohort.of(signals, "train"), signals.label_names, signals.labels
    settings = config.model_dump(exclude={"seeds", "lead_sets"})
    key = [cohort.fingerprint(targets[cohort.positions]), settings]

    def train(seed: int, unfinished: Path, folder: Path) -> None:
        net, checkpoint = (
            ECGNet(**settings, random_state=seed, device=device),
            unfinished / "checkpoint.safetensors",
        )
        net.fit(cohort, targets[cohort.positions], checkpoint=checkpoint).save(folder)
        checkpoint.unlink()

    def narrow(leads: Leads, start: Path, folder: Path) -> None:
        progress(f"Predictor: training further for {', '.join(leads)} alone")
        having, reads = cohort.with_only(leads), [LEADS.index(lead) for lead in leads]
        ECGNet.load(start, device).for_leads(reads, having, targets[having.positions]).save(folder)

    seeds = range(seed, seed + _SEED_STEP * config.seeds, _SEED_STEP)
    sets = _useful_lead_sets(cohort, config)
    members = list(
        store.cached_each(
            ([*key, n], partial(train, n, store.folder([*key, n, "checkpoint"]))) for n in seeds
        )
    )
    folders = list(
        store.cached_each(([*key, seed, leads], partial(narrow, leads, members[0])) for leads in sets)
    )
    net = ECGNet.averaged([ECGNet.load(folder, device) for folder in members])
    return (
        net,
        {leads: ECGNet.load(folder, device) for leads, folder in zip(sets, folders, strict=True)},
        names,
    )
