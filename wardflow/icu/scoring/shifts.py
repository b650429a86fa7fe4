"""Variables whose values have moved since training, as far as the input contract's aggregates show."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.special import bdtrc

from wardflow.core.privacy import MIN_PATIENTS
from wardflow.icu.scoring.charting import Charting, Inputs
from wardflow.icu.scoring.grids import grids_from_ingested
from wardflow.icu.scoring.input_contract import CHECKPOINT_HOURS, USUAL_TAIL, InputContract, checkpoint_of

_SOUND_SHARE = 2 * USUAL_TAIL
"""The contract's limits are estimates, so a sound export may have more in a tail than training had."""
_LEAST_SHARE = 4 * USUAL_TAIL
_CHANCE = 1e-4


def shifts(folder: Path, contract: InputContract) -> Iterator[str]:
    """Values are taken at the hours that the contract describes, and each stay of the ingested folder counts once."""
    names, habits = Inputs(contract.spec).names, contract.habits
    judged, low, high = np.zeros((3, len(names)))
    for grid in grids_from_ingested(folder, contract.spec):
        now = Charting.of(grid)
        then = contract.site_numbers(grid.stays["site"])[grid.stay_of_row], checkpoint_of(now.elapsed_hours)
        counts = ~np.isnan(now.latest) & np.isin(now.elapsed_hours, CHECKPOINT_HOURS)[:, None]
        values = np.add.reduceat(counts, grid.offsets[:-1], dtype=float)
        weights = counts / np.maximum(values, 1)[grid.stay_of_row]
        judged += (values > 0).sum(axis=0)
        low += (weights * (now.latest < habits.usual_low[then])).sum(axis=0)
        high += (weights * (now.latest > habits.usual_high[then])).sum(axis=0)
    for side, beyond in (("low", low), ("high", high)):
        chance = bdtrc(np.floor(beyond) - 1, judged.astype(int), _SOUND_SHARE)
        is_common = beyond >= np.maximum(_LEAST_SHARE * judged, MIN_PATIENTS)
        for column in np.flatnonzero(is_common & (chance < _CHANCE)):
            share = round(beyond[column] / judged[column], 1)
            yield (
                f"{names[column]} is unusually {side} in about {share:.0%} of its values, "
                f"against {USUAL_TAIL:.0%} in training"
            )
