"""Each hour held against the input contract, by what its own stay had shown until then."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from wardflow.icu.config import STRAY_HOURS
from wardflow.icu.grid import Grid
from wardflow.icu.scoring.charting import ANYTHING, Charting, Inputs
from wardflow.icu.scoring.input_contract import InputContract, checkpoint_of

NOTHING_YET = "no usable measurement so far"
_RARE = 0.01
"""An absence is worth a caution if a smaller share of the training stays had it at that hour."""
_ROUTINE, _ROUTINE_HOUR = 0.1, 36
"""An input that a larger share of stays lacked at that hour comes and goes without a fault."""
_OFTEN_UNUSABLE = 0.04
"""The model knows an input that was unusable in a larger share of its hours."""

Texts = NDArray[np.object_]


def withheld(charting: Charting, contract: InputContract) -> Texts:
    """For each row, why it gets no risk, or None."""
    silence_hours, reasons = charting.silence_hours[:, ANYTHING], np.full(len(charting.latest), None)
    reasons[silence_hours > contract.silence_hours] = (
        f"no usable measurement for over {contract.silence_hours} hours"
    )
    reasons[np.isinf(silence_hours)] = NOTHING_YET
    return reasons


def cautions(grid: Grid, charting: Charting, contract: InputContract, expected: NDArray[np.bool_]) -> Texts:
    """For each row, why its risk deserves less trust, or None. `expected` is stays x inputs."""
    habits, inputs, stay = contract.habits, Inputs(grid.spec), grid.stay_of_row
    site, expected = contract.site_numbers(grid.stays["site"])[stay], expected[stay]
    has_value = np.isfinite(charting.silence_hours)
    is_routine = habits.never[:, checkpoint_of(np.array(_ROUTINE_HOUR))] <= _ROUTINE
    is_unusable = charting.is_unusable & (habits.unusable <= _OFTEN_UNUSABLE)[site] & ~inputs.is_group
    is_due = (habits.never <= _RARE)[site, checkpoint_of(charting.elapsed_hours)]
    has_paused = has_value & is_routine[site] & (charting.silence_hours > habits.pause_hours[site])
    is_strange = (charting.latest < contract.least) | (charting.latest > contract.most)
    by_input = {
        "the latest value is implausible or unreadable": is_unusable & expected,
        "no value so far, unlike in training": ~has_value & is_due & expected & ~is_unusable,
        "no value for longer than in training": has_paused & expected & ~is_unusable,
        "the same value more often than in training": (is_routine & inputs.is_varying)[site]
        & (charting.repeats > habits.repeats[site]),
        "outside the range of the training data": is_strange,
    }
    gap_hours = np.minimum(charting.silence_hours[:, ANYTHING], charting.elapsed_hours)
    latest_gap = np.maximum.accumulate(np.where(gap_hours > STRAY_HOURS, np.arange(len(stay)), -1))
    of_the_stay = {
        f"the record has a gap of over {STRAY_HOURS} hours, so a date may be wrong": latest_gap
        >= grid.offsets[stay],
        "the stay is longer than any in training": grid.hour > max(contract.longest_hours, STRAY_HOURS),
    }
    return joined(
        [
            *(_naming(text, flags, inputs) for text, flags in by_input.items()),
            *(where(flags, text) for text, flags in of_the_stay.items()),
        ]
    )


def where(flags: NDArray[np.bool_], text: str) -> Texts:
    return np.array([None, text], dtype=object)[flags.astype(np.intp)]


def joined(parts: Iterable[Texts]) -> Texts:
    """Row by row, the texts that are not None, with "; " between them."""
    first, *others = parts
    found = first.copy()
    for part in others:
        rows = np.flatnonzero(part)
        found[rows] = [
            f"{old}; {new}" if old else new for old, new in zip(found[rows], part[rows], strict=True)
        ]
    return found


def _naming(text: str, flags: NDArray[np.bool_], inputs: Inputs) -> Texts:
    found, rows = np.full(len(flags), None), np.flatnonzero(flags.any(axis=1))
    if len(rows):
        _, firsts, which = np.unique(
            np.packbits(flags[rows], axis=1), axis=0, return_index=True, return_inverse=True
        )
        texts = [f"{text}: {inputs.listed(flags[row])}" for row in rows[firsts]]
        found[rows] = np.array(texts, dtype=object)[which]
    return found
