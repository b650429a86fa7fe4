"""Which ICU measurements move together, and which are ordered together."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from wardflow.config.corex import Corex
from wardflow.core.splits import sample_patients
from wardflow.evaluation.factors import Study, run_study
from wardflow.evaluation.results import CorexFit, CorexSummary, SkippedFit
from wardflow.icu.grid import Grid, concatenate, offsets_of, read_grids
from wardflow.icu.models.factor_scores import TABLES, Rows

# Without a cap, the few longest stays would decide the correlations.
HOURS_PER_STAY = 24
NAMED_VARIABLES = 4
TITLES = {"values": "Measurements that move together", "masks": "Tests that are ordered together"}


def fit_icu_factors(grids: Path, config: Corex, seed: int, out: Path) -> CorexSummary:
    """Save a fit of values and one of masks under `out`, and return their summary."""
    training, patients = _sample(grids, "train", config.max_patients)
    validation, _ = _sample(grids, "validation", config.max_patients // 2)
    fits: dict[str, CorexFit | SkippedFit] = {}
    for name, table in TABLES.items():
        if training is None:
            fits[name] = {"title": TITLES[name], "skipped": "there are no training patients"}
            continue
        study = _study(TITLES[name], table, grids, training, validation, patients)
        # Every gaussianisation of a flag is its z-score, except that "outliers" would mute a rare test.
        settings = config.model_copy(update={"gaussianize": "standard"}) if name == "masks" else config
        fits[name] = run_study(study, settings, seed, out / name)[1]
        fits[name]["hours_per_stay"] = HOURS_PER_STAY
    return {"fits": fits}


def spread_rows(grid: Grid) -> Rows:
    """Up to HOURS_PER_STAY rows of each stay, evenly spaced."""
    taken = np.minimum(grid.lengths, HOURS_PER_STAY)
    stay = np.repeat(np.arange(len(taken)), taken)
    rank = np.arange(len(stay)) - offsets_of(taken)[stay]
    return grid.offsets[stay] + (2 * rank + 1) * grid.lengths[stay] // (2 * taken[stay])


def _sample(grids: Path, split: str, count: int) -> tuple[Grid | None, int]:
    """The stays of at most `count` patients of a split, and how many patients the split has."""
    everyone = {patient for grid in read_grids(grids, split) for patient in grid.stays["patient_id"]}
    chosen = sample_patients(everyone, count)
    parts = [grid.take(grid.stays["patient_id"].isin(chosen).to_numpy()) for grid in read_grids(grids, split)]
    return (concatenate(parts) if chosen else None), len(everyone)


def _study(
    title: str,
    table: Callable[[Grid, Rows], pd.DataFrame],
    grids: Path,
    training: Grid,
    validation: Grid | None,
    fitted_patients: int,
) -> Study:
    def shards() -> Iterator[pd.DataFrame]:
        return (table(grid, spread_rows(grid)) for grid in read_grids(grids, "train"))

    rows, stays, task = spread_rows(training), training.stays, training.spec.task
    stay, hour = training.stay_of_row[rows], training.hour[rows]
    too_late = hour >= stays["onset_hour"].to_numpy(dtype=float)[stay]
    if task.prediction_hour is not None:
        too_late |= hour > task.prediction_hour
    labels = stays["label"].to_numpy(dtype=float, na_value=np.nan)
    return Study(
        title,
        sample=table(training, rows),
        patients=stays["patient_id"].to_numpy()[stay],
        units=np.where(too_late, -1, stay),
        outcomes=pd.DataFrame({task.name: labels}, index=stays["patient_id"]),
        validation=pd.DataFrame() if validation is None else table(validation, spread_rows(validation)),
        shards=shards,
        fitted_patients=fitted_patients,
        name_factor=_name,
    )


def _name(correlations: pd.Series) -> str:
    others = len(correlations) - NAMED_VARIABLES
    return ", ".join(correlations.index[:NAMED_VARIABLES]) + (f" and {others} more" if others > 0 else "")
