"""What each variable adds to a risk, found by scoring the stay again with that variable made ordinary.

That needs nothing from the model but scores, so trees, GIL and their blend are explained in the same way.
"""

from itertools import islice

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wardflow.icu.data.features_habits import Usual, with_usual_timing, with_usual_value
from wardflow.icu.grid import Grid, concatenate
from wardflow.icu.models.predictors.kind import Predictor

SMALLEST_EFFECT = 0.005
"""In log odds. Less than this is not worth naming."""
_HOURS_AT_ONCE = 20_000


def effects(
    grid: Grid, log_odds: Predictor, usual: Usual
) -> tuple[NDArray[np.float64], pd.DataFrame, pd.DataFrame]:
    """At each prediction time: the log odds, and what each variable adds by its values and by its timing.

    Values: as charted, less with the usual value at the same times. Timing: that, less with the usual value
    at the usual times. The two add up to the whole difference that the variable makes.
    """
    valued = [name for name in (*grid.spec.variable_names, *grid.spec.static_names) if name in usual.value]
    timed = [name for name in valued if name in usual.count]
    changes = [(with_usual_value, name) for name in valued] + [(with_usual_timing, name) for name in timed]
    variants, rows = (change(grid, name, usual) for change, name in changes), np.flatnonzero(grid.predict)
    found, together = list[NDArray[np.float64]](), [grid]
    # A call of the model costs far more than a short stay does, so the variants share calls.
    while together := together + list(islice(variants, _HOURS_AT_ONCE // len(grid.hour) + 1)):
        joined = concatenate(together)
        found.append(log_odds(joined, np.flatnonzero(joined.predict)).reshape(len(together), len(rows)))
        together = []
    (actual,), ordinary, as_usual = np.split(np.concatenate(found), [1, 1 + len(valued)])
    by_timing, hours = ordinary[np.isin(valued, timed)] - as_usual, grid.hour[rows]
    return actual, pd.DataFrame((actual - ordinary).T, hours, valued), pd.DataFrame(by_timing.T, hours, timed)
