"""Who the patients are: their numbers by age band, sex or site."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from wardflow.core.privacy import MIN_PATIENTS
from wardflow.core.summary import EVERYONE, PatientGroup


def age_bands(age_years: ArrayLike) -> pd.Series:
    bands = ["under 45", "45 to 64", "65 to 79", "80 and over"]
    return pd.cut(pd.Series(age_years, dtype="float64"), [0, 45, 65, 80, np.inf], right=False, labels=bands)


def count_groups(patients: pd.Series, groupings: Mapping[str, pd.Series]) -> list[PatientGroup]:
    """The patients in all, and in each group that has 11. A grouping has a value for each row, or null."""
    counts = {EVERYONE: patients.nunique()}
    for grouping, values in groupings.items():
        sizes = patients.groupby(values, observed=True).nunique()
        counts |= {(grouping, str(group)): size for group, size in sizes.items()}
    return [
        {"grouping": grouping, "group": group, "patients": int(size)}
        for (grouping, group), size in counts.items()
        if size >= MIN_PATIENTS
    ]
