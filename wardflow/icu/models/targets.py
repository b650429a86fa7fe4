"""What the ICU models learn and are judged on: each row's outcome, and what an alert there is worth."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wardflow.core.errors import DataRefused
from wardflow.evaluation.results import Timing
from wardflow.evaluation.utility import FALSE_ALARM, alarm_gain
from wardflow.icu.grid import UNKNOWN_LABEL, Grid, StoredGrids, TaskSpec

# Patients with the outcome, and without it, that a split must hold.
FEWEST_PATIENTS = {"train": 5, "validation": 1}
IN_TIME_HOURS = 12
NO_TEST_STAY = "The test split has no stay with a known outcome. Add stays, or raise split.test."


def labelled_rows(grid: Grid) -> NDArray[np.int64]:
    """The rows that have a prediction time and a known outcome."""
    return np.flatnonzero(grid.labels != UNKNOWN_LABEL)


def hours_since_onset(grid: Grid) -> NDArray[np.float64]:
    """For each row; negative before the onset, and NaN in a stay with none."""
    return grid.hour - grid.stays["onset_hour"].to_numpy(dtype=np.float64)[grid.stay_of_row]


def gains(grid: Grid) -> NDArray[np.float64]:
    """What an alert gains over silence in each row, and 0 where the outcome is unknown.

    Both models learn its sign, weighted by its size. For an hourly task, that aims them at the utility.
    """
    task, positive = grid.spec.task, grid.labels == 1
    gain = np.where(positive, 1.0, FALSE_ALARM if task.hourly else -1.0)
    if has_timed_utility(task):
        since_onset = hours_since_onset(grid)
        gain = np.where(np.isnan(since_onset), gain, alarm_gain(since_onset, task.lead_hours))
    return np.where(grid.labels == UNKNOWN_LABEL, 0.0, gain)


def has_timed_utility(task: TaskSpec) -> bool:
    """Whether the Challenge's table applies. Otherwise an alert is worth the same in every positive hour."""
    return task.hourly and task.lead_hours > 0 and task.horizon_hours is None and not task.gap_hours


def alert_timing(task: TaskSpec, silence_hours: int) -> Timing | None:
    """For an hourly task: an alert is in time in the 12 hours before onset, or in all that the task asks about."""
    window_hours = max(IN_TIME_HOURS, task.lead_hours)
    return {"silence_hours": silence_hours, "window_hours": window_hours} if task.hourly else None


def outcomes(grid: Grid) -> pd.DataFrame:
    """The labelled rows, with what metrics and subgroups need to know of them.

    `time` is the end of the row's hour, and NaT without dates.
    """
    rows = labelled_rows(grid)
    stay, hour = grid.stay_of_row[rows], grid.hour[rows]
    stays = grid.stays.iloc[stay].reset_index(drop=True)
    return stays[["stay_id", "patient_id", "site", "sex", "age"]].assign(
        hour=hour,
        time=stays["start"] + pd.to_timedelta(hour, unit="h"),
        label=grid.labels[rows],
        hours_since_onset=hours_since_onset(grid)[rows],
        hours_since_treatment=hour - stays["first_treatment_hour"],
        gain=gains(grid)[rows],
    )


def read_training(folder: Path) -> tuple[StoredGrids, StoredGrids]:
    """The training and the validation shards, once both are known to hold enough of each class."""
    training, validation = (StoredGrids(folder, split) for split in FEWEST_PATIENTS)
    require_both_classes(training, "train")
    require_both_classes(validation, "validation")
    return training, validation


def require_both_classes(grids: Iterable[Grid], split: str) -> None:
    """Refuse a split that no model could learn from, or no threshold could be set on."""
    cases: set[str] = set()
    others: set[str] = set()
    for grid in grids:
        patient, gain = grid.stays["patient_id"].to_numpy(), gains(grid)
        case = np.maximum.reduceat((gain > 0) & (grid.labels == 1), grid.offsets[:-1])
        cases.update(patient[case])
        others.update(patient[np.maximum.reduceat(gain < 0, grid.offsets[:-1]) & ~case])
    fewest = FEWEST_PATIENTS[split]
    for patients, which in ((cases, "with"), (others, "without")):
        if len(patients) < fewest:
            found = f"fewer than {fewest} patients" if patients else "no patient"
            raise DataRefused(
                f"The {split} split has {found} {which} the outcome. An ICU model needs both classes, with "
                f"at least {fewest} of each there. Check that the export holds the labels, or add stays."
            )
