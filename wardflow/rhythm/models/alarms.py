"""Decisions on windows as someone who hears the alarm meets them: episodes found, the wait, and false alarms."""

import numpy as np
import pandas as pd

from wardflow.evaluation.intervals import rate_estimate, share_estimate
from wardflow.rhythm.data.windows import WINDOW_S
from wardflow.rhythm.outcomes.labels import SLOW, TRANSITION
from wardflow.rhythm.results import AlarmFigures


def alarm_figures(decided: pd.DataFrame) -> AlarmFigures:
    """From whole records' windows with their facts and `alert`, those that are not counted included."""
    windows = decided.sort_values(["record_id", "start_s"], ignore_index=True)
    listed, others = episodes(windows), windows["label"] == 0
    waits_s = listed["seconds_to_alert"].dropna()
    is_new_alarm = _starts(windows, others & windows["alert"])[others]
    hours = np.full(len(is_new_alarm), WINDOW_S / 3600)
    return {
        "episodes": len(listed),
        "episodes_found": share_estimate(
            listed["seconds_to_alert"].notna(), np.ones(len(listed)), listed["patient_id"]
        ),
        "seconds_to_alert": float(round(waits_s.median())) if len(waits_s) else None,
        "seconds_to_alert_90": float(round(waits_s.quantile(0.9))) if len(waits_s) else None,
        "false_alarms_per_hour": rate_estimate(is_new_alarm, hours, windows["patient_id"][others])
        if others.any()
        else None,
    }


def episodes(windows: pd.DataFrame) -> pd.DataFrame:
    """For each episode, `patient_id` and `seconds_to_alert`, which is NaN if it was missed.

    The wait runs from the annotated onset to the end of the first window that alerts, which may be the transition
    that holds the onset. A slow tachycardia that quickens has no annotation, and counts from its first rapid window.
    """
    is_shockable = windows["label"] == 1
    # A tachycardia that hovers around the limit is one episode.
    run = _starts(windows, is_shockable | (windows["rhythm"] == SLOW)).cumsum()
    is_first = is_shockable & (is_shockable.groupby(run).cumsum() == 1)
    first, before = windows[is_first], windows.shift()[is_first]
    is_led_in = _follows(windows)[is_first] & (before["rhythm"] == TRANSITION)
    onset_s = first["onset_s"].where(is_led_in, first["start_s"])
    ends_s = (windows["start_s"] + WINDOW_S).where(is_shockable & windows["alert"]).groupby(run).min()
    alert_s = first["start_s"].where(is_led_in & before["alert"].eq(True), run[is_first].map(ends_s))
    return pd.DataFrame({"patient_id": first["patient_id"], "seconds_to_alert": alert_s - onset_s})


def _follows(windows: pd.DataFrame) -> pd.Series:
    """Whether the row above is the window just before."""
    return (windows["record_id"] == windows["record_id"].shift()) & (windows["start_s"].diff() == WINDOW_S)


def _starts(windows: pd.DataFrame, flags: pd.Series) -> pd.Series:
    """The first of each run of neighbouring flagged windows."""
    return flags & ~(flags.shift(fill_value=False) & _follows(windows))
