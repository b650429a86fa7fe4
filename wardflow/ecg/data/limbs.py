"""The six limb leads are views of two voltages, so any two of them give the other four."""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from wardflow.ecg.data.masks import FLAT_RANGE_MV
from wardflow.ecg.leads import Reason

LIMB_WEIGHTS = ((1.0, 0.0), (0.0, 1.0), (-1.0, 1.0), (-0.5, -0.5), (1.0, -0.5), (-0.5, 1.0))
"""Einthoven's and Goldberger's equations: I, II, III, aVR, aVL and aVF as weights of I and II."""
LIMBS = len(LIMB_WEIGHTS)

_FROM_PAIR = {
    pair: np.array(LIMB_WEIGHTS) @ np.linalg.inv([LIMB_WEIGHTS[lead] for lead in pair])
    for pair in combinations(range(LIMBS), 2)
}


def derive_unstored(
    millivolts: NDArray[np.float32], reasons: NDArray[np.uint8], present: list[int]
) -> set[int]:
    """If I and II were stored, fill in the limb leads that were not, with their masks. Returns which."""
    absent = {lead for lead in range(LIMBS) if lead not in present} if {0, 1} <= set(present) else set()
    for lead in absent:
        millivolts[lead] = LIMB_WEIGHTS[lead][0] * millivolts[0] + LIMB_WEIGHTS[lead][1] * millivolts[1]
        reasons[lead] = np.maximum(reasons[0], reasons[1])
    return absent


def derive_masked(millivolts: NDArray[np.float32], reasons: NDArray[np.uint8]) -> set[int]:
    """Fill in masked samples of limb leads wherever two others are observed. Returns the leads that gained."""
    observed, gained = reasons[:LIMBS] == Reason.OBSERVED, set()
    # The most complete pair first, so that a lead is pieced together from as few as can be.
    pairs = sorted(_FROM_PAIR, key=lambda pair: -np.count_nonzero(observed[pair[0]] & observed[pair[1]]))
    for lead in np.flatnonzero(~observed.all(axis=1)).tolist():
        for pair in pairs:
            known = observed[pair[0]] & observed[pair[1]]
            if not (wanted := known & (reasons[lead] != Reason.OBSERVED)).any():
                continue
            derived = _FROM_PAIR[pair][lead] @ millivolts[list(pair)]
            # A machine computes its other leads from a dead one too, and they give that one back.
            if np.ptp(derived[wanted]) < FLAT_RANGE_MV and (reasons[lead, wanted] == Reason.FLAT).any():
                break
            # Each stored lead may have an offset of its own, which would leave a step at the join.
            if (both := known & observed[lead]).any():
                derived += np.median((millivolts[lead] - derived)[both])
            millivolts[lead, wanted], reasons[lead, wanted] = derived[wanted], Reason.OBSERVED
            gained.add(lead)
    return gained
