"""Morphs for a report: they start from a mean of many patients, and come with measurements."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray

from wardflow.core.privacy import MIN_PATIENTS
from wardflow.ecg.data.morphology import measure
from wardflow.ecg.models.beat_autoencoders import BeatAutoencoders
from wardflow.ecg.models.strips import OnStrips, parts
from wardflow.ecg.models.witness import following_of
from wardflow.ecg.report.paper import layout
from wardflow.ecg.results import BeatMeasures, LabelMorph, MorphEnd, MorphEnds
from wardflow.methods.drvae.morph import Morph, model_free_morph
from wardflow.methods.ecgnet.estimator import ECGNet
from wardflow.waveforms.channels import LEADS

LOW_RISK, HIGH_RISK = 0.05, 0.9

_STEP, _MAX_STEPS = 0.1, 80

Row = NDArray[np.float32]


def typical_row(rows: Row, patients: ArrayLike) -> tuple[Row, int]:
    """The mean over the third of the patients with the most ordinary rate, and how many they are.

    One ECG of each counts. A mean over all rates would smear the T wave, whose place depends on the rate.
    """
    distinct = rows[~pd.Series(patients).duplicated().to_numpy()]
    if len(distinct) < MIN_PATIENTS:
        raise ValueError(f"A morph starts from the mean of at least {MIN_PATIENTS} patients.")
    interval_s = parts(torch.from_numpy(distinct))[1].numpy()
    nearest = np.argsort(np.abs(interval_s - np.median(interval_s)), kind="stable")
    group = distinct[nearest[: max(len(distinct) // 3, MIN_PATIENTS)]]
    # A lead that few of them have would show those few.
    counts = np.isfinite(group).sum(axis=0)
    mean = np.where(counts >= MIN_PATIENTS, np.nansum(group, axis=0) / counts.clip(min=1), 0)
    return mean.astype(np.float32), len(group)


def morph_down_and_up(morph: Callable[..., Morph], low_risk: float, high_risk: float) -> tuple[Morph, Morph]:
    """The paths down and up, by a function of the target. A start that is past a target is itself that end."""
    still = replace(morph(high_risk, max_steps=0), stop="target")
    toward = partial(morph, step=_STEP, max_steps=_MAX_STEPS)
    return (
        still if still.risks[0] <= low_risk else toward(low_risk),
        still if still.risks[0] >= high_risk else toward(high_risk),
    )


def describe_morph(
    autoencoders: BeatAutoencoders, witness: ECGNet, start: Row, output: int, label: str
) -> LabelMorph:
    """The low and the high end of one label's morph, by the DR-VAE and by the naive gradient."""
    model, device = autoencoders.model, autoencoders.drvae.autoencoder_.centre.device

    def ends(morph: Callable[..., Morph]) -> MorphEnds:
        down, up = morph_down_and_up(partial(morph, start, output=output), LOW_RISK, HIGH_RISK)
        return {"low": _end(down, model, witness, output), "high": _end(up, model, witness, output)}

    naive = partial(model_free_morph, lambda rows: model(rows.to(device)))
    drvae = ends(autoencoders.drvae.morph)
    return {"label": label, "following": following_of(drvae), "drvae": drvae, "naive": ends(naive)}


def measured(row: Row, leads: tuple[str, ...]) -> BeatMeasures:
    """A row's rate, R-R spread and QRS width, and the amplitudes of each of `leads`."""
    waveform, interval_s, irregularity = (part[0].numpy() for part in parts(torch.from_numpy(row)[None]))
    waves = measure(np.where([[lead in leads] for lead in LEADS], waveform, np.nan))

    def by_lead(amplitudes_mv: NDArray[np.floating]) -> dict[str, float]:
        return {lead: round(float(amplitudes_mv[LEADS.index(lead)]), 3) for lead in leads}

    return {
        "heart_rate_bpm": float(60 / interval_s),
        "irregularity": float(irregularity),
        "qrs_ms": waves.qrs_ms,
        "r_mv": by_lead(waves.r_mv),
        "s_mv": by_lead(waves.s_mv),
        "st_mv": by_lead(waves.st_mv),
        "t_mv": by_lead(waves.t_mv),
    }


def _end(morph: Morph, model: OnStrips, witness: ECGNet, output: int) -> MorphEnd:
    strip = model.strips(torch.from_numpy(morph.examples[-1:]))[0].numpy()
    leads, rhythm = ({lead: _packed(row) for lead, row in part.items()} for part in layout(strip))
    return {
        "risk": float(morph.risks[-1]),
        "stop": morph.stop,
        "witness_risk": float(witness.predict_proba([strip])[0, output]),
        **measured(morph.examples[-1], model.leads),
        "leads_uv": leads,
        "rhythm_uv": rhythm,
    }


def _packed(millivolts: NDArray[np.floating]) -> str:
    """Whole microvolts with spaces between: as a list, indented JSON would spend a line on each."""
    return " ".join(map(str, np.rint(millivolts * 1000).astype(int)))
