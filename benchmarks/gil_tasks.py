"""The two tasks of gil_compare.py and gil_policies.py, and the one predictor that every method trains."""

import time
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from wardflow.methods.gil.cases import Array, Cases
from wardflow.methods.gil.classifier import GILClassifier
from wardflow.methods.gil.encoding import CLIP_SD, KNOTS, Scaler, encode

VITALS = ("HR", "O2Sat", "Temp", "SBP", "MAP", "DBP", "Resp")
VARIABLES = (*VITALS, "FiO2", "BUN", "Creatinine", "Lactate", "Bilirubin_total", "WBC", "Platelets")
WINDOW_HOURS = 6
GAP_HOURS = 4
LABEL_LEAD_HOURS = 6
MISSING_PIXELS = 0.9
MASKS_PER_IMAGE = 3
PLACEHOLDERS = (0, -5)
MAX_EPOCHS, PATIENCE = 40, 4


class Part(NamedTuple):
    """`X` is [cases, steps, variables]; an image's rows are its steps. `owners` are patients or images."""

    X: Array
    y: Array
    owners: Array


@dataclass(frozen=True)
class Task:
    name: str
    sequential: bool
    training: Part
    validation: Part
    test: Part

    @property
    def parts(self) -> tuple[Part, Part, Part]:
        return self.training, self.validation, self.test

    def inputs(self, X: Array) -> Array:
        """As the predictor reads them: sequences for the LSTM, a table for the MLP."""
        return X if self.sequential else X.reshape(len(X), -1)

    def mapped(self, change: Any) -> "Task":
        training, validation, test = (part._replace(X=change(part.X)) for part in self.parts)
        return replace(self, training=training, validation=validation, test=test)

    def describe(self) -> str:
        sizes = " / ".join(f"{len(part.y):,}" for part in self.parts)
        missing = np.isnan(self.training.X).mean()
        return f"{self.name}: {sizes} cases train / validate / test, {missing:.0%} of entries missing"


class Prescaled(GILClassifier):
    """Takes its input as it is. Scaling again after imputation would give each method another scale."""

    def _fit_scaler(self, training: Cases) -> None:
        same = np.tile(np.linspace(-CLIP_SD, CLIP_SD, KNOTS), (self.n_features_in_, 1))
        self.scaler_ = Scaler(same, same)


def fit(task: Task, seed: int, **params: Any) -> tuple[GILClassifier, float]:
    """The checkpoint with the lowest validation loss, and the CPU seconds that it took."""
    shared = {"inputs": "values", "max_epochs": MAX_EPOCHS, "patience": PATIENCE}
    model = Prescaled(**shared | params, device="cpu", random_state=seed)
    training, validation = task.training, task.validation
    start = time.process_time()
    model.fit(task.inputs(training.X), training.y, X_val=task.inputs(validation.X), y_val=validation.y)
    return model, time.process_time() - start


def sepsis_task(folder: Path) -> Task:
    """Each septic stay's window that ends 4 hours before onset, and a never-septic stay's for each.

    A control comes from the same hospital and the same rows of its record. Windows that end before discharge,
    as in the paper, would let a model recognise recovery or the length of the stay.
    """
    rng = np.random.default_rng(0)
    hospitals = defaultdict(list)
    for file in sorted(folder.rglob("*.psv")):
        hospitals[file.parent].append(file)
    pairs = [pair for files in hospitals.values() for pair in _matched_windows(files, rng)]
    if not pairs:
        raise SystemExit(f"{folder} holds no septic and control stays in the 2019 Challenge's .psv files.")
    X = np.concatenate(pairs)
    return _scaled(Task("sepsis", True, *_split(X, np.tile([1, 0], len(pairs)))))


def digits_task() -> Task:
    """Images are split first. Each then appears three times, with other pixels missing."""
    rng = np.random.default_rng(0)
    digits = load_digits()
    parts = []
    for part in _split(digits.images, digits.target):
        X, y, owners = (np.repeat(array, MASKS_PER_IMAGE, axis=0) for array in part)
        parts.append(Part(np.where(rng.random(X.shape) < MISSING_PIXELS, np.nan, X), y, owners))
    return _scaled(Task("digits", False, *parts))


def _matched_windows(files: list[Path], rng: np.random.Generator) -> list[Array]:
    ends, hours = {}, {}
    for file in files:
        labels = [row[-1] for row in file.read_text().split()[1:]]
        if "1" not in labels:
            hours[file] = len(labels)
            continue
        end = labels.index("1") + LABEL_LEAD_HOURS - GAP_HOURS + 1
        # A record that starts positive does not say when its onset was.
        if labels[0] == "0" and WINDOW_HOURS <= end <= len(labels):
            ends[file] = end
    controls, lengths = list(hours), np.array(list(hours.values()))
    pairs = []
    # Late onsets choose first, as few controls stay that long.
    for file, end in sorted(ends.items(), key=lambda item: -item[1]):
        candidates = np.flatnonzero(lengths >= end + GAP_HOURS)
        if len(candidates):
            chosen = rng.choice(candidates)
            lengths[chosen] = 0
            pairs.append(np.stack([_window(file, end), _window(controls[chosen], end)]))
    return pairs


def _window(file: Path, end: int) -> Array:
    header, *rows = file.read_text().split()
    columns = [header.split("|").index(name) for name in VARIABLES]
    return np.loadtxt(rows[end - WINDOW_HOURS : end], delimiter="|", usecols=columns)


def _split(X: Array, y: Array) -> list[Part]:
    """60% train, 20% validate and 20% test, within each class."""
    training, rest = train_test_split(np.arange(len(y)), test_size=0.4, stratify=y, random_state=0)
    validation, test = train_test_split(rest, test_size=0.5, stratify=y[rest], random_state=0)
    return [Part(X[owners], y[owners], owners) for owners in (training, validation, test)]


def _scaled(task: Task) -> Task:
    """Normal scores from the observed training values, as `GILClassifier` would compute them."""
    width = task.inputs(task.training.X).shape[-1]
    scaler = Scaler.fit(task.training.X.reshape(-1, width), "quantile")

    def scale(X: Array) -> Array:
        rows = X.reshape(-1, width)
        cases = Cases(rows, np.ones(len(rows), dtype=np.int64))
        return encode(cases, scaler, "values", np.nan, None).values.reshape(X.shape)

    return task.mapped(scale)
