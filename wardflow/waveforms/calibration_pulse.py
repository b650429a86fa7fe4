"""Cut off the calibration pulse that some ECG machines append to every lead, which a model would take for a beat."""

from dataclasses import replace

import numpy as np

from wardflow.waveforms.channels import steps_per_mv_of
from wardflow.waveforms.recording import INVALID_INT16, Channels

# Converting a file from one format to another can move a sample by a step of 5 microvolts, either way.
_ROUNDING_MV = 0.0125
# The pulse is 1 mV high, or half or twice that, and 100 to 200 ms long.
_MIN_HEIGHT_MV, _MAX_HEIGHT_MV = 0.25, 2.5
_MIN_TOP_S = 0.04
_SEARCHED_S = 5


def without_pulse(leads: Channels) -> Channels:
    """The leads without their end, if they are all alike there and it holds a flat top of a pulse's height.

    A heart never draws the same in all leads. A single lead has nothing to be compared with, and stays whole.
    """
    if (steps_per_mv := steps_per_mv_of(leads.units, leads.gains)) is None:
        return leads
    last_mv = ((leads.values[-1] - leads.baselines) / steps_per_mv).tolist()
    if max(last_mv) - min(last_mv) > _ROUNDING_MV:
        return leads
    stored = leads.values[-round(_SEARCHED_S * leads.rate_hz) :]
    end_mv = (np.where(stored == INVALID_INT16, np.nan, stored) - leads.baselines) / steps_per_mv
    unlike = np.flatnonzero(~(np.ptp(end_mv, axis=1) <= _ROUNDING_MV))
    if not len(unlike):
        return leads
    alike_mv = np.abs(end_mv[unlike[-1] + 1 :, 0])
    height_mv = alike_mv.max(initial=0)
    top_s = np.count_nonzero(alike_mv >= height_mv - _ROUNDING_MV) / leads.rate_hz
    if _MIN_HEIGHT_MV <= height_mv <= _MAX_HEIGHT_MV and top_s >= _MIN_TOP_S:
        return replace(leads, values=leads.values[: -len(alike_mv)])
    return leads
