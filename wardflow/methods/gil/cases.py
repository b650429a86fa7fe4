"""The rows of a table, or sequences of any length, laid end to end; and their labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

Array = NDArray[Any]

IGNORED = -1
MAX_STEPS = 50_000
MAX_SEQUENCE_VARIABLES = 2_000


@dataclass(frozen=True)
class Cases:
    """`rows` is [steps of all cases, variables] with NaN for missing. A table's row is a case of one step."""

    rows: Array
    lengths: Array


@dataclass(frozen=True)
class Targets:
    """A class index and a weight for every step. Steps that do not count have weight 0."""

    labels: Array
    weights: Array
    per_step: bool


def first_rows(lengths: Array) -> Array:
    """Where each case starts.

    >>> first_rows(np.array([2, 3, 1]))
    array([0, 2, 5])
    """
    return np.cumsum(lengths) - lengths


def is_sequences(X: Any) -> bool:
    """Whether X is a 3-D array or a collection of 2-D ones."""
    return _holds(X, ndim=2)


def with_nan(X: Any) -> Any:
    """A masked array with NaN where it is masked. Anything else as it is."""
    return np.ma.filled(X.astype(float), np.nan) if np.ma.isMaskedArray(X) else X


def read_sequences(X: Any) -> Cases:
    """Check and join sequences. A length is always the sequence's own: an empty row is still a step."""
    sequences = [np.asarray(with_nan(sequence)) for sequence in X]
    if any(sequence.ndim != 2 for sequence in sequences) or len({s.shape[1] for s in sequences}) != 1:
        raise ValueError("Every sequence must be a [steps, variables] array with the same variables.")
    if len({tuple(sequence.columns) for sequence in X if hasattr(sequence, "columns")}) > 1:
        raise ValueError("Every sequence must have the same columns in the same order.")
    lengths = np.array([len(sequence) for sequence in sequences])
    if lengths.min() == 0:
        raise ValueError(f"{np.sum(lengths == 0)} sequences have no step. Give each one row, NaN if need be.")
    if lengths.max() > MAX_STEPS or sequences[0].shape[1] > MAX_SEQUENCE_VARIABLES:
        raise ValueError(f"A sequence may have {MAX_STEPS:,} steps and {MAX_SEQUENCE_VARIABLES:,} variables.")
    rows = _numbers(np.concatenate(sequences), "X")
    if np.isinf(rows).any():
        raise ValueError(
            "X holds infinite values, or some too large for float32. Mark a missing value with NaN."
        )
    return Cases(rows, lengths)


def read_targets(
    y: Any, sample_weight: Any, lengths: Array, sequences: bool, classes: Array | None = None
) -> tuple[Targets, Array]:
    """The targets and their classes. A label for a whole case is scored at the case's last step."""
    if y is None:
        raise ValueError("GILClassifier requires y to be passed, but the target y is None.")
    per_step = sequences and _holds(y, ndim=1)
    labels = _join_steps(y, lengths, "y") if per_step else column_or_1d(y, warn=True)
    if not per_step and len(labels) != len(lengths):
        raise ValueError(f"X has {len(lengths)} cases and y has {len(labels)} labels.")
    if labels.dtype.kind == "f" and not np.isfinite(labels).all():
        raise ValueError(f"Input y contains NaN or infinity. Only a step may go unlabelled, with {IGNORED}.")
    check_classification_targets(labels)
    weights = _read_weights(sample_weight, lengths, per_step)
    if per_step:
        weights = weights * (labels != IGNORED)
    else:
        labels = np.repeat(labels, lengths)
    counted = weights > 0
    if not counted.any():
        raise ValueError("No label counts: every weight is zero or every step is ignored.")
    if classes is None:
        classes = np.unique(labels[counted])
    if not np.isin(labels[counted], classes).all():
        raise ValueError("The validation labels hold a class that the training labels lack.")
    indices = np.searchsorted(classes, labels).clip(max=len(classes) - 1)
    if per_step:
        indices[~counted] = 0
    return Targets(indices, (weights / weights[counted].mean()).astype(np.float32), per_step), classes


def counted_lengths(lengths: Array, targets: Targets) -> Array:
    """Each case's length up to its last step that counts, or 0. Later steps cannot reach the loss."""
    starts = first_rows(lengths)
    step_numbers = np.arange(1, lengths.sum() + 1) - np.repeat(starts, lengths)
    return np.maximum.reduceat(step_numbers * (targets.weights > 0), starts)


def case_classes(lengths: Array, targets: Targets) -> Array:
    """One class for each case. With labels per step it is the highest: a stay with any event is positive."""
    return np.maximum.reduceat(targets.labels, first_rows(lengths))


def take(cases: Cases, targets: Targets, kept_lengths: Array) -> tuple[Cases, Targets]:
    """The first `kept_lengths` steps of each case. Cases left with no step are dropped."""
    if np.array_equal(kept_lengths, cases.lengths):
        return cases, targets
    kept = np.arange(len(cases.rows)) < np.repeat(first_rows(cases.lengths) + kept_lengths, cases.lengths)
    return (
        Cases(cases.rows[kept], kept_lengths[kept_lengths > 0]),
        Targets(targets.labels[kept], targets.weights[kept], targets.per_step),
    )


def hold_out(classes: Array, groups: Array, fraction: float, rng: np.random.Generator) -> Array:
    """Which cases validate: that share of each class's groups, rounded down, so rare classes still train."""
    _, group_of_case = np.unique(groups, return_inverse=True)
    group_classes = np.zeros(group_of_case.max() + 1, dtype=np.int64)
    np.maximum.at(group_classes, group_of_case, classes)
    held = np.zeros(len(group_classes), dtype=bool)
    for label in np.unique(group_classes):
        members = np.flatnonzero(group_classes == label)
        held[rng.permutation(members)[: int(fraction * len(members))]] = True
    return held[group_of_case]


def _holds(collection: Any, ndim: int) -> bool:
    """Whether the items of a list, an array or a series have `ndim` dimensions."""
    if getattr(collection, "ndim", 1) > 1:
        return collection.ndim == ndim + 1 and collection.shape[0] > 0
    if not isinstance(collection, list | tuple) and getattr(collection, "ndim", 0) != 1:
        return False
    return not hasattr(collection, "nnz") and np.ndim(next(iter(collection), 0)) == ndim


def _numbers(array: Array, name: str) -> Array:
    try:
        with np.errstate(over="ignore"):
            return array.astype(np.float32, copy=False)
    except (TypeError, ValueError):
        # NumPy's own message would quote the value.
        raise ValueError(f"{name} must hold numbers only.") from None


def _join_steps(per_case: Any, lengths: Array, name: str) -> Array:
    arrays = list(np.asarray(per_case)) if hasattr(per_case, "columns") else [np.asarray(a) for a in per_case]
    if [array.shape for array in arrays] != [(length,) for length in lengths]:
        raise ValueError(f"{name} must have one entry for every step of every sequence of X.")
    return np.concatenate(arrays)


def _read_weights(sample_weight: Any, lengths: Array, per_step: bool) -> Array:
    if per_step and _holds(sample_weight, ndim=1):
        weights = _numbers(_join_steps(sample_weight, lengths, "sample_weight"), "sample_weight")
    else:
        given = np.ones(len(lengths)) if sample_weight is None else np.asarray(sample_weight)
        if given.shape != lengths.shape:
            raise ValueError("sample_weight needs one entry for each case, or for each step if y has.")
        weights = np.repeat(_numbers(given, "sample_weight"), lengths)
    if not np.isfinite(weights).all() or (weights < 0).any():
        raise ValueError("sample_weight must be finite and not negative.")
    if not per_step:
        weights = weights * np.isin(np.arange(len(weights)), np.cumsum(lengths) - 1)
    return weights
