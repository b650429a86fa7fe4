"""Training, validation and test patients."""

import hashlib
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from wardflow.config.split import Split
from wardflow.core.errors import DataRefused

if TYPE_CHECKING:
    import pandas as pd

SPLITS = ("train", "validation", "test")


def positions(patients: Iterable[str], salt: str) -> NDArray[np.float64]:
    """A number in [0, 1) for each patient, which depends on that patient and the salt alone."""
    hashes = (hashlib.sha256(f"{salt}\0{patient}".encode()).digest() for patient in patients)
    return np.fromiter((int.from_bytes(value[:6]) / 2**48 for value in hashes), np.float64)


def sample_patients(patients: Iterable[str], count: int) -> set[str]:
    """At most `count` patients, by a hash, so that the sample changes little as the cohort grows."""
    distinct = sorted(set(patients))
    return {distinct[i] for i in np.argsort(positions(distinct, "factor sample"))[:count]}


def assign_splits(patients: Iterable[str], split: Split) -> NDArray[np.str_]:
    """Each patient's split. Nobody moves as the cohort grows."""
    position = positions(patients, split.salt)
    held_out = [position < split.test, position < split.test + split.validation]
    return np.select(held_out, ["test", "validation"], "train")


def require_disjoint(members: "pd.DataFrame") -> None:
    """Refuse a cohort in which a patient is in two splits, whatever made them."""
    if crossing := int((members.groupby("patient_id")["split"].nunique() > 1).sum()):
        raise DataRefused(
            f"{crossing:,} patients are in more than one split, so the test figures would flatter."
        )
