"""Fit the DR-VAE against the registered predictor, choose beta on validation patients, and morph each label."""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from wardflow.core.parallel import spread
from wardflow.core.privacy import MIN_PATIENTS
from wardflow.core.progress import progress
from wardflow.core.summary import write_summary
from wardflow.ecg.models.beat_autoencoders import BeatAutoencoders, error_summary
from wardflow.ecg.models.config import Drvae
from wardflow.ecg.models.morphs import describe_morph, typical_row
from wardflow.ecg.models.predictor import Predictor
from wardflow.ecg.models.recordings import Cohort
from wardflow.ecg.models.strips import OnStrips, beat_rows, usual_leads
from wardflow.ecg.results import DrvaeSummary, SkippedDrvae
from wardflow.ecg.signals import Signals
from wardflow.methods.drvae.estimator import DRVAE
from wardflow.methods.drvae.ppca import PPCA
from wardflow.methods.drvae.sweep import choose_beta, starting_vae, sweep
from wardflow.methods.ecgnet.estimator import ECGNet

_HIDDEN = (128,)
# At 0.1, drawing from the posterior moves the risks as much as the reconstruction's error does.
_NOISE_SD_MV = 0.05
_VALIDATION_SHARE = 0.1  # of max_beats: each checkpoint passes these through the predictor
_WITNESS_WIDTH, _WITNESS_EPOCHS = 24, 12
_BEATS_SEEN, _EPOCHS = 36_000, (6, 10)  # on PTB-XL, further steps lower no error


def train_autoencoders(signals: Signals, predictor: Predictor, config: Drvae, out: Path, seed: int) -> None:
    rows, training = beat_rows(Cohort.of(signals, "train").at_most(config.max_beats, seed))
    validation_size = round(config.max_beats * _VALIDATION_SHARE)
    validation_rows, validation = beat_rows(Cohort.of(signals, "validation").at_most(validation_size, seed))
    needed = max(MIN_PATIENTS, config.latents + 1)
    if len(set(training.patients)) < needed or not len(validation):
        reason = (
            f"It takes recognisable heartbeats from {needed} training patients and one validation patient."
        )
        write_summary(out, SkippedDrvae(skipped=reason))
        return
    model = OnStrips(predictor.logits, usual_leads(rows))
    common = np.argsort(-training.labels.sum(axis=0), kind="stable")[: config.morphs].tolist()
    template = _template(model, config, len(rows), seed, predictor)
    # None needs another, and the longest comes first.
    jobs: list[Callable[[], Any]] = [
        lambda: _witness(training, seed, template.device) if common else None,
        partial(starting_vae, template, rows, validation_rows),
        partial(PPCA(model, config.latents, device=template.device).fit, rows),
    ]
    witness, first, ppca = spread(operator.call, jobs)
    fitted = {
        drvae.beta: drvae.set_params(model=model)
        for drvae in sweep(template, config.betas, rows, validation_rows, spread, start=first)
    }
    errors = dict(zip(fitted, spread(lambda beta: fitted[beta].errors(validation_rows), fitted), strict=True))
    chosen = fitted[choose_beta(errors, config.generative_allowance)]
    progress(
        f"DR-VAE: chose beta {chosen.beta:g}, discriminative error {errors[chosen.beta].discriminative:.4f}"
    )
    autoencoders = BeatAutoencoders(model, chosen, fitted[0], ppca, witness)
    start, patients = typical_row(rows, training.patients)
    morphs = list(
        spread(lambda n: describe_morph(autoencoders, witness, start, n, predictor.labels[n]), common)
    )
    autoencoders.save(out)
    summary: DrvaeSummary = {
        "skipped": None,
        "latents": config.latents,
        "penalty": config.penalty,
        "generative_allowance": config.generative_allowance,
        "beta": autoencoders.drvae.beta,
        "sweep": [{"beta": beta, **error_summary(error)} for beta, error in errors.items()],
        "ppca": error_summary(autoencoders.ppca.errors(validation_rows)),
        "start_patients": patients,
        "morphs": morphs,
    }
    write_summary(out, summary)


def _template(model: OnStrips, config: Drvae, beats: int, seed: int, predictor: Predictor) -> DRVAE:
    # Training passes one window through the built-in network, at a quarter of the cost. Errors are for strips.
    return DRVAE(
        replace(model, samples=predictor.shortest_samples, coarse_rhythm=False),
        config.latents,
        penalty=config.penalty,
        noise_sd=_NOISE_SD_MV,
        hidden=_HIDDEN,
        epochs=config.epochs or int(np.clip(_BEATS_SEEN // beats, *_EPOCHS)),
        random_state=seed,
        device=predictor.net.device,
    )


def _witness(training: Cohort, seed: int, device: str | None) -> ECGNet:
    progress("Training a second predictor, to check the morphs")
    net = ECGNet(width=_WITNESS_WIDTH, epochs=_WITNESS_EPOCHS, random_state=seed + 1, device=device)
    return net.fit(training, training.labels)
