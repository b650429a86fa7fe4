"""From a recording as it was stored to the standard form. Training and scoring both come through here."""

from dataclasses import dataclass
from functools import lru_cache
from math import isnan
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wardflow.ecg.config import EcgContract
from wardflow.ecg.data.limbs import derive_masked, derive_unstored
from wardflow.ecg.data.masks import fill_masked, find_masks, to_millivolts
from wardflow.ecg.data.short_gaps import shape_bridges
from wardflow.ecg.leads import RATE_HZ, Reason
from wardflow.ecg.signals import encode
from wardflow.waveforms.channels import LEADS, lead_position, steps_per_mv_of
from wardflow.waveforms.recording import Channels, Recording
from wardflow.waveforms.resample import resample

TOO_HIGH = "the amplitude is implausibly high; microvolts may be declared as millivolts"
TOO_LOW = "the amplitude is implausibly low; the unit may be wrong, or the leads off"

_IN_ORDER = list(range(len(LEADS)))


class _Leads(NamedTuple):
    """One group of channels at the standard rate."""

    positions: list[int]
    millivolts: NDArray[np.float32]
    reasons: NDArray[np.uint8]
    deviations_mv: list[float]
    bridged_gaps: int


@dataclass(frozen=True)
class Quality:
    """What the contract's rules look at. None stands for what could not be measured."""

    known_units: bool = True
    duration_s: float | None = None
    amplitude_mv: float | None = None
    usable_leads: int | None = None
    derived_leads: int = 0
    bridged_gaps: int = 0


@dataclass(frozen=True)
class Standard:
    """Either `codes` or `problem` is None."""

    quality: Quality
    problem: str | None = None
    codes: NDArray[np.int16] | None = None
    """[12, samples] as the signal store keeps them."""
    masked: NDArray[np.int64] | None = None
    """Samples by lead and Reason; None if every sample is observed."""


def standardise(recording: Recording, contract: EcgContract) -> Standard:
    """Match leads, convert units, mask, resample and derive the limb leads that can be."""
    present = [position for group in recording.groups for position in _positions(group.names)]
    if len(set(present)) < len(present):
        return Standard(Quality(), "two channels are named as the same lead")
    if any(steps_per_mv_of(group.units, group.gains) is None for group in recording.groups):
        return Standard(Quality(known_units=False), "a lead's unit is not a known unit of voltage")

    groups = [_convert(group, contract) for group in recording.groups]
    millivolts, reasons = _assemble(groups)
    derived = derive_unstored(millivolts, reasons, present)
    if contract.derive_limb_leads and reasons.any():
        derived |= derive_masked(millivolts, reasons)
    masked = _count(reasons) if reasons.any() else None
    samples = millivolts.shape[1]
    observed = [samples] * len(LEADS) if masked is None else masked[:, Reason.OBSERVED].tolist()
    spreads = [value for group in groups for value in group.deviations_mv if not isnan(value)]
    quality = Quality(
        duration_s=samples / RATE_HZ,
        amplitude_mv=median(spreads) if spreads else None,
        usable_leads=sum(count >= contract.min_duration_s * RATE_HZ for count in observed),
        derived_leads=len(derived),
        bridged_gaps=sum(group.bridged_gaps for group in groups),
    )
    if problem := _problem(quality, contract):
        return Standard(quality, problem)
    return Standard(quality, None, encode(millivolts, None if masked is None else reasons), masked)


@lru_cache(maxsize=256)
def _positions(names: tuple[str, ...]) -> list[int]:
    positions = [position for name in names if (position := lead_position(name)) is not None]
    if len(positions) < len(names):
        raise ValueError("only standard leads can be standardised; read with `standard_leads`")
    return positions


def _convert(group: Channels, contract: EcgContract) -> _Leads:
    per_mv, is_integer = steps_per_mv_of(group.units, group.gains), group.values.dtype.kind == "i"
    millivolts = to_millivolts(group.values, np.array(group.baselines), per_mv, is_integer)
    reasons, deviations = find_masks(millivolts, group.rate_hz, contract.max_sample_mv, contract.flat_s)
    gaps = _fill(millivolts, reasons, group.rate_hz, contract) if reasons.any() else 0
    millivolts, reasons = resample(millivolts, reasons, group.rate_hz, RATE_HZ)
    return _Leads(_positions(group.names), millivolts, reasons, deviations.tolist(), gaps)


def _fill(
    millivolts: NDArray[np.float32], reasons: NDArray[np.uint8], rate_hz: float, contract: EcgContract
) -> int:
    masked = reasons != Reason.OBSERVED
    if gaps := fill_masked(millivolts, reasons, contract.bridge_s * rate_hz):
        shape_bridges(millivolts, masked, masked & (reasons == Reason.OBSERVED), rate_hz)
    return gaps


def _assemble(groups: list[_Leads]) -> tuple[NDArray[np.float32], NDArray[np.uint8]]:
    if groups[0].positions == _IN_ORDER:
        return groups[0].millivolts, groups[0].reasons
    shape = len(LEADS), min(group.millivolts.shape[1] for group in groups)
    millivolts, reasons = np.zeros(shape, np.float32), np.full(shape, Reason.LEAD_ABSENT, np.uint8)
    for positions, values, why, *_ in groups:
        millivolts[positions], reasons[positions] = values[:, : shape[1]], why[:, : shape[1]]
    return millivolts, reasons


def _count(reasons: NDArray[np.uint8]) -> NDArray[np.int64]:
    return np.array([np.bincount(lead, minlength=len(Reason)) for lead in reasons])


def _problem(quality: Quality, contract: EcgContract) -> str | None:
    if (quality.duration_s or 0) < contract.min_duration_s:
        return f"the recording is shorter than {contract.min_duration_s:g} s"
    if quality.amplitude_mv is None:
        return "every lead is flat or empty"
    if quality.amplitude_mv > contract.max_amplitude_mv:
        return TOO_HIGH
    if quality.amplitude_mv < contract.min_amplitude_mv:
        return TOO_LOW
    if not quality.usable_leads:
        return f"no lead has {contract.min_duration_s:g} s of usable signal"
    if quality.usable_leads < contract.min_leads:
        return f"fewer than {contract.min_leads} leads are usable"
    return None
