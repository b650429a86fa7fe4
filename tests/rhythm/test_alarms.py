import numpy as np
import pandas as pd
import pytest

from wardflow.rhythm.config import WindowGates
from wardflow.rhythm.data.windows import Strip
from wardflow.rhythm.models.alarms import alarm_figures, episodes
from wardflow.rhythm.outcomes.labels import RAPID, SLOW, annotate_windows, label_windows, shockable
from wardflow.rhythm.sources.annotations import FIBRILLATION, FLUTTER, SINUS


def record(name, changes, alerts):
    """`alerts` has a character for each window, and ! alerts."""
    events = pd.DataFrame(changes.items(), columns=["time_s", "event"])
    strip = Strip(np.zeros(2000 * len(alerts), dtype=np.float32), 250)
    windows = label_windows(annotate_windows(strip, events, WindowGates()), 150)
    return windows.assign(record_id=name, patient_id=name, alert=[mark == "!" for mark in alerts])


def test_episodes_waits_and_false_alarms_of_a_worked_example():
    records = [
        record("a", {0: SINUS, 19: FLUTTER, 26: FIBRILLATION, 48: SINUS}, "!!..!!.!"),  # 19 to 40 s
        record("b", {0: SINUS, 11: FIBRILLATION}, "!!.."),  # the transition alerts: 11 to 16 s
        record("c", {0: FIBRILLATION, 16: SINUS, 24: FIBRILLATION, 32: SINUS}, ".!!.!"),  # 0 to 16 s; missed
        record("d", {0: SINUS, 10: FIBRILLATION, 14: SINUS}, ".!."),  # fills no window
    ]
    windows = pd.concat(records, ignore_index=True)
    np.testing.assert_array_equal(episodes(windows)["seconds_to_alert"], [21, 5, 16, np.nan])
    found = alarm_figures(windows.sample(frac=1, random_state=0))
    assert (found["episodes"], found["episodes_found"]["value"]) == (4, 0.75)
    assert (found["seconds_to_alert"], found["seconds_to_alert_90"]) == (16, 20)
    # Two in a, one in b although it follows a's last, and two in c; there are nine non-shockable windows.
    assert found["false_alarms_per_hour"]["value"] == pytest.approx(5 / (9 * 8 / 3600))


def test_what_the_records_cannot_tell_has_no_figure():
    quiet = alarm_figures(record("a", {0: SINUS}, ".."))
    assert quiet["episodes_found"]["value"] is None is quiet["seconds_to_alert"]
    assert alarm_figures(record("a", {0: FIBRILLATION}, ".."))["false_alarms_per_hour"] is None


def test_a_tachycardia_that_hovers_around_the_limit_is_one_episode_from_its_first_rapid_window():
    rhythms = pd.Series([SLOW, RAPID, SLOW, RAPID, SINUS, SLOW, SINUS, RAPID])
    windows = record("a", {0: SINUS}, "!..!...!").assign(rhythm=rhythms, label=shockable(rhythms))
    assert episodes(windows)["seconds_to_alert"].tolist() == [24, 8]
