"""Morphs of one patient's ECG, for the page with the sliders."""

import copy
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from wardflow.ecg.data.beats import representative_beat
from wardflow.ecg.models.beat_autoencoders import BeatAutoencoders
from wardflow.ecg.models.morphs import HIGH_RISK, LOW_RISK, Row, measured, morph_down_and_up
from wardflow.ecg.models.predictor import Predictor
from wardflow.ecg.models.strips import OnStrips, to_row
from wardflow.ecg.report.patient_page import Frame, Slider, recording_section, slider_section
from wardflow.ecg.report.words import label_names
from wardflow.methods.drvae.estimator import DRVAE
from wardflow.methods.ecgnet.estimator import ECGNet
from wardflow.reports.blocks import Section, note
from wardflow.waveforms.channels import LEADS

MAX_SLIDERS = 5

_MAX_FRAMES = 20


def explain_signal(
    signal_mv: NDArray[np.float32],
    predictor: Predictor,
    autoencoders: BeatAutoencoders | None,
    caution: str | None,
) -> list[Section]:
    """The ECG with its cautions and risks, and a slider for each of the likeliest labels."""
    risks = predictor.risks([signal_mv])[0]
    named = label_names(predictor.labels)
    names = list(named.values())
    uncalibrated = [named[label] for label in predictor.for_signal(signal_mv).uncalibrated]
    by_label = dict(zip(names, risks.tolist(), strict=True))
    sections = [recording_section(signal_mv, by_label, caution, uncalibrated)]
    if autoencoders is None:
        return [
            *sections,
            _no_morph("This version has no DR-VAE: too few training ECGs had recognisable beats."),
        ]
    beat = representative_beat(signal_mv)
    if beat is None:
        return [*sections, _no_morph("No two beats of this ECG are alike, so it has no usual beat to morph.")]
    own = [lead for lead, row in zip(LEADS, beat.waveform_mv, strict=True) if np.isfinite(row).all()]
    model = replace(autoencoders.model, leads=tuple(lead for lead in own if lead in autoencoders.model.leads))
    if not model.leads:
        return [*sections, _no_morph("This ECG has none of the leads that the DR-VAE learnt from.")]
    drvae = copy.copy(autoencoders.drvae).set_params(model=model)
    return sections + [
        slider_section(
            _slider(drvae, model, autoencoders.witness, to_row(beat), output, names[output]),
            risks[output],
            names[output] not in uncalibrated,
        )
        for output in np.argsort(-risks, kind="stable")[:MAX_SLIDERS].tolist()
    ]


def _slider(
    drvae: DRVAE, model: OnStrips, witness: ECGNet | None, row: Row, output: int, label: str
) -> Slider:
    down, up = morph_down_and_up(partial(drvae.morph, row, output=output, anchored=True), LOW_RISK, HIGH_RISK)
    rows = np.concatenate([down.examples[:0:-1], up.examples])
    risks = np.concatenate([down.risks[:0:-1], up.risks])
    start = len(down.risks) - 1
    kept = np.union1d(np.linspace(0, len(rows) - 1, _MAX_FRAMES).round().astype(int), start)
    strips = model.strips(torch.from_numpy(rows[kept])).numpy()
    frames = [
        Frame(float(risks[step]), strip, measured(rows[step], model.leads))
        for step, strip in zip(kept, strips, strict=True)
    ]
    witness_risks = None if witness is None else witness.predict_proba(strips[[0, -1]])[:, output].tolist()
    return Slider(label, frames, kept.tolist().index(start), (down.stop, up.stop), witness_risks)


def _no_morph(reason: str) -> Section:
    return Section("What moves the risks", [note(reason)])
