"""Made-up 12-lead ECGs: the heart as one dipole whose waves are Gaussian in time, seen along each lead's axis."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

FINDINGS = ("HIGH_VOLTAGE", "ST_CHANGE", "WIDE_QRS")

# Axes point to the patient's left, feet and back. The limb leads obey Einthoven's and Goldberger's equations.
_I, _II = np.array([0.85, -0.1, 0.0]), np.array([0.5, 0.95, 0.0])
_AXES = np.array(
    [
        *(_I, _II, _II - _I, -(_I + _II) / 2, _I - _II / 2, _II - _I / 2),
        *([-0.5, 0.1, -0.9], [0.05, 0.1, -1.45], [0.75, 0.1, -1.2]),
        *([1.2, 0.15, -0.6], [1.2, 0.15, -0.1], [0.95, 0.1, 0.2]),
    ]
)
# Each wave's time from the R peak (s), width (s) and dipole (mV).
_P, _Q, _R, _S, _ST, _T = range(6)
_QRS = [_Q, _R, _S]
_WAVES = np.array(
    [
        [-0.160, 0.022, 0.07, 0.09, -0.01],
        [-0.028, 0.009, -0.12, -0.03, -0.22],
        [0.000, 0.011, 1.05, 0.55, 0.25],
        [0.024, 0.011, -0.20, -0.12, 0.55],
        [0.140, 0.055, 0.01, 0.01, -0.04],
        [0.270, 0.045, 0.26, 0.14, -0.16],
    ]
)
_TIME, _WIDTH, _DIPOLE = 0, 1, slice(2, 5)
_REACH_S = 0.55
_GRID_HZ = 2000


def heart(findings: Collection[str], rng: np.random.Generator) -> NDArray[np.float64]:
    """One patient's waves. A finding's strength varies, and its mildest cases overlap with normal hearts."""
    waves = _WAVES.copy()
    waves[:, _DIPOLE] *= rng.lognormal(0, 0.15) * rng.lognormal(0, 0.15, (len(waves), 3))
    waves[_P, _TIME] += rng.normal(0, 0.012)
    stretch = rng.lognormal(0, 0.09) * (rng.uniform(1.25, 1.9) if "WIDE_QRS" in findings else 1)
    waves[_QRS, _TIME] *= stretch
    waves[_QRS, _WIDTH] *= stretch
    if "HIGH_VOLTAGE" in findings:
        waves[_QRS, _DIPOLE] *= rng.uniform(1.35, 2.1)
    if "ST_CHANGE" in findings:
        strength = rng.uniform(0.15, 1)
        waves[_ST, _DIPOLE] -= strength * np.array([0.13, 0.07, -0.03])
        waves[_T, _DIPOLE] *= 1 - 1.4 * strength
    angle = rng.normal(0, 0.3)
    frontal_turn = [[np.cos(angle), np.sin(angle), 0], [-np.sin(angle), np.cos(angle), 0], [0, 0, 1]]
    waves[:, _DIPOLE] = waves[:, _DIPOLE] @ frontal_turn
    return waves


def record(
    waves: NDArray[np.float64], duration_s: float, rate_hz: float, rng: np.random.Generator
) -> NDArray[np.float64]:
    """[12, samples] in millivolts, with breathing, baseline wander and noise."""
    time = np.arange(round(duration_s * rate_hz)) / rate_hz
    interval_s = 60 / np.clip(rng.normal(72, 12), 48, 115)
    intervals = interval_s * rng.normal(1, 0.025, int(duration_s / interval_s) + 5)
    peaks = np.cumsum(intervals) - interval_s * rng.uniform(2, 3)

    centres = waves[:, _TIME] * np.where(
        np.arange(len(waves)) >= _ST, np.sqrt(interval_s / 0.83), 1
    )  # Bazett
    grid = np.arange(-_REACH_S, _REACH_S, 1 / _GRID_HZ)
    beat = np.exp(-0.5 * ((grid[:, None] - centres) / waves[:, _WIDTH]) ** 2) @ waves[:, _DIPOLE]
    dipole = np.zeros((len(time), 3))
    for peak in peaks:
        near = slice(*np.searchsorted(time, [peak + grid[0], peak + grid[-1]]))
        dipole[near] += beat[np.rint((time[near] - peak - grid[0]) * _GRID_HZ).astype(int)]

    phases = rng.uniform(0, 2 * np.pi, 3)
    breath = np.sin(2 * np.pi * rng.uniform(0.15, 0.35) * time[:, None] + phases)
    leads = _AXES @ (dipole * (1 + 0.04 * breath) + rng.uniform(0.01, 0.06) * breath).T
    # Only eight leads are measured; the other limb leads inherit the noise of I and II.
    noise = rng.normal(0, rng.uniform(0.005, 0.015), (8, len(time)))
    limb = _AXES[:6, :2] @ np.linalg.inv(_AXES[:2, :2])
    return leads + np.vstack([limb @ noise[:2], noise[2:]])
