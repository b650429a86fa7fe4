"""What alerts come to on a ward: how many reach a clinician, and which cases they find in time."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from wardflow.evaluation.results import Timing
from wardflow.evaluation.stays import can_judge

Flags = NDArray[np.bool_]


def notifications(
    stay: NDArray[np.integer], hour: NDArray[np.integer], alert: Flags, silence_hours: int
) -> Flags:
    """The alerts that reach a clinician, when each silences its stay for the hours (t, t + silence_hours).

    The rows of a stay are together and in order of time.
    """
    sent, rows = np.zeros(len(alert), dtype=bool), np.flatnonzero(alert)
    if not len(rows):
        return sent
    is_first = np.diff(stay[rows], prepend=-1) != 0
    # One clock for all stays, on which each begins after the last one's silence has ended.
    clock = np.cumsum(is_first) * (int(np.ptp(hour)) + silence_hours + 1) + hour[rows]
    following, is_another_stays = np.searchsorted(clock, clock + silence_hours), np.append(is_first, True)
    ringing = np.flatnonzero(is_first)
    while len(ringing):
        sent[rows[ringing]] = True
        ringing = following[ringing]
        ringing = ringing[~is_another_stays[ringing]]
    return sent


class Ward:
    """Labelled predictions, grouped into stays. Hours from an onset on count for nothing.

    `rows` has `patient_id` and `label`. With a `timing` they are hourly, and also have `stay_id`, `hour` and
    `hours_since_onset` (NaN without an onset). Without one, each row is a stay or record of its own.
    """

    def __init__(self, rows: pd.DataFrame, timing: Timing | None) -> None:
        self.timing, self.label = timing, rows["label"].to_numpy() == 1
        self.stay = pd.factorize(rows["stay_id"])[0] if timing else np.arange(len(rows))
        self.hour = rows["hour"].to_numpy(dtype=np.int64) if timing else np.zeros(len(rows), dtype=np.int64)
        self.lead_hours = -rows["hours_since_onset"].to_numpy() if timing else np.full(len(rows), np.nan)
        has_onset = ~np.isnan(self.lead_hours)
        self.counts = ~(self.lead_hours <= 0)
        window = self.counts & (self.lead_hours <= (timing["window_hours"] if timing else 0))
        self.timely = np.where(has_onset, window, self.label)
        self.patient_of_row = pd.factorize(rows["patient_id"])[0]
        self.patient = self.patient_of_row[np.flatnonzero(np.diff(self.stay, prepend=-1))]
        self.patients = int(self.patient.max(initial=-1)) + 1
        self.case = self.any_of(self.label | has_onset)
        self.exposure = self._days() / 100 if timing else np.full(len(rows), 1 / 100)
        """Of each stay, in hundreds of patient-days or of stays."""

    @property
    def can_be_judged(self) -> bool:
        """Whether each class holds enough patients. A case's early hours do not make it one of the others."""
        return can_judge(self.label, self.patient_of_row) and can_judge(self.case, self.patient)

    def any_of(self, flags: Flags) -> Flags:
        """For each stay, whether any of its rows is flagged."""
        return np.bincount(self.stay[flags], minlength=len(self.patient)) > 0

    def notified(self, alert: Flags) -> Flags:
        """For each row, whether a clinician is called."""
        if not self.timing:
            return alert
        return notifications(self.stay, self.hour, alert & self.counts, self.timing["silence_hours"])

    def sent(self, alert: Flags) -> NDArray[np.int64]:
        return np.bincount(self.stay[self.notified(alert)], minlength=len(self.patient))

    def burden(self, alert: Flags) -> float:
        """Alerts per 100 patient-days or, with one prediction per stay, per 100 stays."""
        return float(self.notified(alert).sum() / max(self.exposure.sum(), 1e-12))

    def found(self, alert: Flags) -> Flags:
        """For each stay, whether it is a case with an alert in time."""
        return self.any_of(alert & self.timely)

    def alerted(self, alert: Flags) -> Flags:
        return self.any_of(alert & self.counts)

    def by_patient(self, of_stays: ArrayLike) -> NDArray[np.float64]:
        return np.bincount(self.patient, np.asarray(of_stays, dtype=np.float64)).astype(np.float64)

    def patients_among(self, stays: Flags) -> int:
        return len(np.unique(self.patient[stays]))

    def _days(self) -> NDArray[np.float64]:
        """From each stay's first prediction to its last before onset."""
        hours = pd.Series(self.hour[self.counts]).groupby(self.stay[self.counts])
        spans = (hours.max() - hours.min() + 1).reindex(range(len(self.patient)), fill_value=0)
        return spans.to_numpy(dtype=np.float64) / 24


def ranked(scores: ArrayLike) -> NDArray[np.float64]:
    """The scores, with one under all the others where there is none."""
    known = np.asarray(scores, dtype=np.float64)
    return np.where(np.isnan(known), np.nanmin(known, initial=0.0) - 1, known)


def flags(column: "pd.Series[Any]") -> Flags:
    """A column of alerts. A row without a score has none."""
    return column.fillna(False).to_numpy(dtype=bool)
