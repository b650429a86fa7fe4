"""Which ECGs get no risk, which get a caution, and when a whole export is refused."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d

from wardflow.core.errors import DataRefused
from wardflow.ecg.data.standard import TOO_HIGH, TOO_LOW
from wardflow.ecg.leads import RATE_HZ
from wardflow.ecg.scoring.checks.contract import InputContract
from wardflow.ecg.scoring.checks.filtering import FILTERED
from wardflow.ecg.scoring.checks.heartbeat import (
    PACED_FROM,
    beatless,
    is_one_wave,
    noisy_leads,
    origins,
    pacing,
)
from wardflow.ecg.scoring.checks.kernels import Values
from wardflow.ecg.scoring.checks.likeness import traits
from wardflow.ecg.scoring.checks.pieces import Pieces, cut
from wardflow.ecg.scoring.checks.wiring import FAULTS
from wardflow.ecg.scoring.records import ScoringRecord
from wardflow.waveforms.ages import UNREADABLE_AGE
from wardflow.waveforms.channels import LEADS

NOISE = "no heartbeats can be made out: this is noise and no ECG, or else fibrillation or asystole"
GENERATED = "this is no ECG, but an artificial wave such as a sine or a square wave"
PARTLY_NOISE = "part of the recording is noise or shows no heartbeats"
ONE_WAVE = "all leads show one and the same wave, as no heart does"
PACED = "the heart looks paced"
UNLIKE = "the signal is unlike the training data"
LARGE, SMALL = (
    f"{UNLIKE}: its voltage is so {level} that the gain may be wrong" for level in ("high", "low")
)
YOUNG, OLD = (f"the age is outside the training data's, {side} their range" for side in ("below", "above"))
UNREAD = "the age is given but cannot be read, so it may be outside the training data's"

MIN_EXPORT_ECGS = 30
MOSTLY_MASKED = 0.5

_WRONG_LOG_GAIN = np.log(2) / 2  # nearer to doubled or halved than to right
_FEW_PATIENTS, _WRONG_LOG_GAIN_OF_FEW = 3, np.log(1.7)
_WRONG_SHARE = 2 / 3
_PARTLY_MASKED = 0.02
_WHOLE = (*FAULTS, PACED, ONE_WAVE, FILTERED, LARGE, SMALL, UNLIKE)
_MARGIN_SAMPLES, _MIN_REST_SAMPLES = RATE_HZ // 2, 3 * RATE_HZ


class Verdict(NamedTuple):
    not_scored: str | None
    caution: str | None = None
    log_gain: float = np.nan
    """Against the training data; infinite where the amplitude is implausible, NaN where it cannot be told."""


class _Seen(NamedTuple):
    """In one piece."""

    has_beats: bool
    is_generated: bool
    is_partly_noise: bool
    noisy_leads: NDArray[np.bool_]
    log_gain: float
    flags: NDArray[np.bool_]
    """Each of _WHOLE."""


def judge(records: Sequence[ScoringRecord], ages: Sequence[float], contract: InputContract) -> list[Verdict]:
    """A verdict on each record, which does not depend on the others. An unknown age is NaN."""
    sound = {place: record.signal for place, record in enumerate(records) if record.signal is not None}
    places, seen = list(sound), defaultdict(list)
    for pieces in cut(list(sound.values())):
        for owner, found in zip(pieces.owners, _look(pieces, contract), strict=True):
            seen[places[owner]].append(found)
    beyond = {TOO_HIGH: np.inf, TOO_LOW: -np.inf}
    return [
        _verdict(sound[place], seen[place], age, contract)
        if place in sound
        else Verdict(record.not_scored, None, beyond.get(str(record.not_scored), np.nan))
        for place, (record, age) in enumerate(zip(records, ages, strict=True))
    ]


def refuse_wrong_gain(log_gains: pd.Series, patients: pd.Series) -> None:
    """Raise DataRefused for an export whose gain is wrong throughout.

    Most ECGs must be off, so that a minority never stops the rest. So must most patients, since one large heart
    may be recorded thirty times, and very few patients must be off by more than hearts often are.
    """
    if len(log_gains) < MIN_EXPORT_ECGS:
        return
    judged = log_gains.clip(-9, 9).groupby(patients).median().dropna()
    limit = _WRONG_LOG_GAIN if len(judged) > _FEW_PATIENTS else _WRONG_LOG_GAIN_OF_FEW
    for sign, level in ((1, "high"), (-1, "low")):
        off = (sign * log_gains > _WRONG_LOG_GAIN).sum()
        is_most = 2 * off > len(log_gains) and off >= _WRONG_SHARE * log_gains.count()
        if is_most and (sign * judged).median() > limit:
            factor = np.exp(judged.median())
            size = f"about {factor:.2g} times" if 0.05 < factor < 20 else "nowhere near"
            raise DataRefused(
                f"The ECGs' gain is too {level} throughout this export: their voltage is {size} that of the "
                "training data. Check the gain and the unit that the files declare. If these patients' voltages "
                "truly differ so, train a model on ECGs like theirs."
            )


def _look(pieces: Pieces, contract: InputContract, *, is_rest: bool = False) -> list[_Seen]:
    """Noise can pass for pacing or for wrong wiring. So a stretch or lead of it is named, and the rest is judged."""
    has_beats, is_generated = origins(pieces)
    is_ecg, noisy = has_beats & ~is_generated, noisy_leads(pieces)
    spoilt = np.zeros((len(is_ecg), 1), dtype=bool) if is_rest else beatless(pieces, is_ecg)
    in_part = spoilt.sum(axis=1) > 0
    log_gain, flags = _findings(pieces, contract)
    noisy[in_part] = False
    rows = np.flatnonzero(is_ecg & (in_part | noisy.any(axis=1)))
    log_gain[rows], flags[rows] = np.nan, False
    rests = {
        row: rest
        for row in rows
        if (rest := _without(pieces.signal_mv[row], noisy[row], spoilt[row])) is not None
    }
    for some in cut(list(rests.values())):
        for row, seen in zip(
            np.array(list(rests))[some.owners], _look(some, contract, is_rest=True), strict=True
        ):
            if seen.has_beats:
                log_gain[row], flags[row] = seen.log_gain, seen.flags
                noisy[row] |= seen.noisy_leads
    return list(map(_Seen, has_beats, is_generated, in_part, noisy, log_gain, flags))


def _without(signal_mv: Values, leads: NDArray[np.bool_], spoilt: NDArray[np.bool_]) -> Values | None:
    """With these leads masked, the longest stretch that keeps clear of the spoilt samples, if it is of use."""
    if spoilt.any():
        near = maximum_filter1d(spoilt, 2 * _MARGIN_SAMPLES + 1)
        edges = np.flatnonzero(np.diff(near, prepend=True, append=True)).reshape(-1, 2)
        start, stop = max(edges, key=np.ptp, default=(0, 0))
        if stop - start < _MIN_REST_SAMPLES:
            return None
        signal_mv = signal_mv[:, start:stop]
    return np.where(leads[:, None], np.nan, signal_mv)


def _findings(pieces: Pieces, contract: InputContract) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Each piece's log gain, and [pieces, _WHOLE]."""
    flags = np.zeros((len(pieces.owners), len(_WHOLE)), dtype=bool)
    log_gain = np.full(len(flags), np.nan)
    if contract.wiring:
        flags[:, : len(FAULTS)] = contract.wiring.faults(pieces.beat_mv)
    flags[:, len(FAULTS)] = pacing(pieces) > PACED_FROM
    flags[:, len(FAULTS) + 1] = is_one_wave(pieces)
    if contract.filtering:
        flags[:, _WHOLE.index(FILTERED)] = contract.filtering.is_strong(pieces.beat_mv)
    if likeness := contract.likeness:
        log_gain, sure, distance = likeness.compare(traits(pieces))
        # The gain of a strange shape cannot be told, and misplaced electrodes explain a strange shape.
        usual, wired = distance <= likeness.max_distance, flags[:, : len(FAULTS)].sum(axis=1) == 0
        log_gain[~usual] = np.nan
        odd = usual & (np.abs(sure) > likeness.max_log_gain)
        flags[:, -3:] = np.column_stack([odd & (sure > 0), odd & (sure < 0), ~usual]) & wired[:, None]
    return log_gain, flags


def _verdict(signal_mv: Values, pieces: list[_Seen], age: float, contract: InputContract) -> Verdict:
    """A long recording is judged by the majority of its pieces."""
    ecgs = [piece for piece in pieces if piece.has_beats and not piece.is_generated]
    if not ecgs or 2 * len(ecgs) < len(pieces):
        return Verdict(GENERATED if any(piece.is_generated for piece in pieces) else NOISE)
    whole = 2 * np.sum([piece.flags for piece in ecgs], axis=0) >= len(ecgs)
    noisy = 2 * np.sum([piece.noisy_leads for piece in ecgs], axis=0) >= len(ecgs)
    masked = masked_shares(signal_mv)
    unusable = noisy | (masked > MOSTLY_MASKED)
    cautions = [
        *compress(_WHOLE, whole),
        *_name(unusable, "not usable", contract),
        *_name(~unusable & (masked > _PARTLY_MASKED), "not usable in part", contract),
        *([PARTLY_NOISE] if sum(not piece.is_partly_noise for piece in ecgs) < len(pieces) else []),
    ]
    if contract.ages:
        lowest, highest = contract.ages
        cautions += compress(
            (YOUNG, OLD, UNREAD), (0 <= age < lowest, age >= highest + 1, age == UNREADABLE_AGE)
        )
    return Verdict(None, "; ".join(cautions) or None, np.sort([p.log_gain for p in ecgs])[len(ecgs) // 2])


def masked_shares(signal_mv: Values) -> NDArray[np.float64]:
    """Of each lead."""
    return np.isnan(signal_mv).sum(axis=1, dtype=np.int32) / signal_mv.shape[1]


def _name(chosen: NDArray[np.bool_], state: str, contract: InputContract) -> list[str]:
    """A lead that the training data lacked too is not missed."""
    names = [lead for lead in compress(LEADS, chosen) if lead in contract.leads]
    if len(names) > 1:
        return [f"leads {', '.join(names)} are {state}"]
    return [f"lead {name} is {state}" for name in names]
