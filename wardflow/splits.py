"""Training, validation and test patients."""

import hashlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from wardflow.config.split import Split

SPLITS = ("train", "validation", "test")


def positions(patients: Iterable[str], salt: str) -> NDArray[np.float64]:
    """A number in [0, 1) for each patient, which depends on that patient and the salt alone."""
    hashes = (hashlib.sha256(f"{salt}\0{patient}".encode()).digest() for patient in patients)
    return np.fromiter((int.from_bytes(value[:6]) / 2**48 for value in hashes), np.float64)


def assign_splits(patients: Iterable[str], split: Split) -> NDArray[np.str_]:
    """Each patient's split. Nobody moves as the cohort grows."""
    position = positions(patients, split.salt)
    held_out = [position < split.test, position < split.test + split.validation]
    return np.select(held_out, ["test", "validation"], "train")
