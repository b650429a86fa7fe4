"""Morphs for a report: they start from a mean of many patients, and come with measurements."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit

from wardflow.ecg.leads import LEADS, RATE_HZ
from wardflow.ecg.morphology import measure
from wardflow.methods.drvae.morph import Morph, model_free_morph
from wardflow.methods.ecgnet.estimator import ECGNet
from wardflow.operations.ecg.explainer import Explainer
from wardflow.operations.ecg.strips import OnStrips, parts
from wardflow.privacy import MIN_PATIENTS

LOW_RISK, HIGH_RISK = 0.05, 0.9

_STEP, _MAX_STEPS = 0.1, 80

# Twelve-lead paper has four columns of 2.5 s, and one lead for the whole 10 s.
_COLUMN_SAMPLES = 5 * RATE_HZ // 2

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


def describe_morph(explainer: Explainer, witness: ECGNet, start: Row, output: int) -> dict[str, Any]:
    """The low and the high end of one label's morph, by the DR-VAE and by the naive gradient."""
    model, device = explainer.model, explainer.drvae.autoencoder_.centre.device

    def ends(morph: Callable[..., Morph]) -> dict[str, Any]:
        still = morph(start, HIGH_RISK, output=output, max_steps=0)
        # A start that is already past a target is itself that end.
        past = {"low": still.risks[0] <= LOW_RISK, "high": still.risks[0] >= HIGH_RISK}
        found = {}
        for name, target in (("low", LOW_RISK), ("high", HIGH_RISK)):
            if past[name]:
                path = replace(still, stop="target")
            else:
                path = morph(start, target, output=output, step=_STEP, max_steps=_MAX_STEPS)
            found[name] = _end(path, model, witness, output)
        return found

    naive = partial(model_free_morph, lambda rows: model(rows.to(device)))
    return {"drvae": ends(explainer.drvae.morph), "naive": ends(naive)}


def _end(morph: Morph, model: OnStrips, witness: ECGNet, output: int) -> dict[str, Any]:
    row = torch.from_numpy(morph.examples[-1])[None]
    waveform, interval_s, irregularity = (part[0].numpy() for part in parts(row))
    strip = model.strips(row)[0].numpy()
    measured = asdict(measure(np.where(np.isnan(strip[:, :1]), np.nan, waveform)))
    present = [position for position, lead in enumerate(LEADS) if lead in model.leads]
    rhythm_lead = "II" if "II" in model.leads else model.leads[0]
    return {
        "risk": float(morph.risks[-1]),
        "stop": morph.stop,
        "witness_risk": float(expit(witness.decision_function([strip])[0, output])),
        "heart_rate_bpm": float(60 / interval_s),
        "irregularity": float(irregularity),
        "qrs_ms": measured.pop("qrs_ms"),
        **{
            name: {LEADS[p]: round(float(values[p]), 3) for p in present} for name, values in measured.items()
        },
        "leads_uv": {LEADS[p]: _packed(strip[p, :_COLUMN_SAMPLES]) for p in present},
        "rhythm_uv": {rhythm_lead: _packed(strip[LEADS.index(rhythm_lead)])},
    }


def _packed(millivolts: Row) -> str:
    """Whole microvolts with spaces between: as a list, indented JSON would spend a line on each."""
    return " ".join(map(str, np.rint(millivolts * 1000).astype(int)))
