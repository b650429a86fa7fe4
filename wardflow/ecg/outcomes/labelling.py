"""Each ECG's labels for one model: from its own row, from rows keyed by patient and time, or from a later diagnosis."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wardflow.core.errors import ConfigError, DataRefused
from wardflow.ecg.config import EcgLabels
from wardflow.ecg.outcomes.choice import Labels, row_labels
from wardflow.ecg.sources.ingest import RECORDS
from wardflow.ecg.sources.label_rows import LabelRows

NO_PATIENT = "neither the table nor the file names a patient"
NO_TIME = "the time of the recording is unknown"
NO_MATCH = "no row of the table matches its patient and time"
NO_FOLLOW_UP = "there is no follow-up"
SHORT_FOLLOW_UP = "follow-up does not cover the horizon"
ALREADY = "the diagnosis was made before the window opened"
NO_FOLD = "the fold is not a number from 1 to 10"
ROWS_DISAGREE = "the table's rows give the record different labels or folds"

_DAY_US = 86_400 * 10**6

Verdict = Labels | str | None
"""An ECG's labels, or why they are unknown, or None if no more can be said than that."""


class _History(NamedTuple):
    """One patient's dated rows in the order of their starts, in microseconds. Ends are inclusive."""

    starts: NDArray[np.int64]
    ends: NDArray[np.int64]
    labels: Sequence[Labels | None]


def label_ingested(folder: Path, config: EcgLabels, format: str) -> pd.DataFrame:
    """An ingested folder's records, as `label` gives them."""
    records = pd.read_parquet(folder / RECORDS)
    if rows := LabelRows.load(folder):
        return label(records, rows, config, format)
    # 0.1.0 settled its one model's labels at ingest. A folder that was ingested for scoring has none.
    return records if "labels" in records else records.assign(labels=None, unlabelled=None, split=None)


def label(records: pd.DataFrame, rows: LabelRows, config: EcgLabels, format: str) -> pd.DataFrame:
    """Add `labels` (None if unknown), `unlabelled` (why, if more can be said) and the published `split`.

    A record that these settings make unusable gets a `problem`.
    """
    if config.future and format == "challenge-2021":
        raise ConfigError(
            "ecg.labels.future needs patients and dates, and challenge-2021 headers have neither."
        )
    said = rows.keys.assign(labels=pd.Series(row_labels(rows, config, format), rows.keys.index, object))
    if rows.is_dated:
        records = records.assign(split=None)
        verdicts = _by_time(records, said, config, exact_onsets=True)
    else:
        records = _with_own_rows(records, said, config.published_folds)
        verdicts = _by_record(records, config)
    only = set() if config.future else {name.casefold() for name in config.only}
    labels = [
        tuple(name for name in verdict if not only or name.casefold() in only)
        if isinstance(verdict, tuple)
        else None
        for verdict in verdicts
    ]
    records = records.assign(labels=labels, unlabelled=[v if isinstance(v, str) else None for v in verdicts])
    nameless = records["patient_id"].isna() & records["problem"].isna() & records["labels"].notna()
    return records.assign(problem=records["problem"].astype(object).mask(nameless, NO_PATIENT))


def _with_own_rows(records: pd.DataFrame, said: pd.DataFrame, published_folds: bool) -> pd.DataFrame:
    """The records with the `labels` and `split` of their rows."""
    has_folds = published_folds and "split" in said
    if has_folds and len(said) and said["split"].isna().all():
        raise DataRefused(
            "The PTB-XL table has no folds from 1 to 10 in a column strat_fold. Add them, or set "
            "ecg.labels.published_folds to false."
        )
    said = (said if has_folds else said.assign(split=None)).drop_duplicates()
    records = records.join(said.drop_duplicates("file").set_index("file"), on="file")
    problem = records["problem"].astype(object)
    disagree = records["file"].isin(said.loc[said.duplicated("file"), "file"])
    problem = problem.mask(problem.isna() & disagree, ROWS_DISAGREE)
    return records.assign(problem=problem.mask(problem.isna() & records["split"].isna() & has_folds, NO_FOLD))


def _by_record(records: pd.DataFrame, config: EcgLabels) -> list[Verdict]:
    own = [labels if isinstance(labels, tuple) else None for labels in records["labels"].tolist()]
    if not config.future:
        return list(own)
    later = records.assign(start=records["time"], end=records["time"], labels=own)
    found = _by_time(records, later[records["problem"].isna()], config, exact_onsets=False)
    return [None if now is None else verdict for now, verdict in zip(own, found, strict=True)]


def _by_time(
    records: pd.DataFrame, dated: pd.DataFrame, config: EcgLabels, exact_onsets: bool
) -> list[Verdict]:
    histories = _histories(dated)
    verdicts: list[Verdict] = []
    columns = records["patient_id"].tolist(), _microseconds(records["time"]).tolist(), records["time"].notna()
    for patient, time, has_time in zip(*columns, strict=True):
        if not isinstance(patient, str):
            verdicts.append(NO_PATIENT)
        elif not has_time:
            verdicts.append(NO_TIME)
        elif patient not in histories:
            verdicts.append(NO_FOLLOW_UP if config.future else NO_MATCH)
        elif config.future:
            verdicts.append(_future(histories[patient], time, config, exact_onsets))
        else:
            verdicts.append(_nearest(histories[patient], time, config.tolerance_hours * _DAY_US / 24))
    return verdicts


def _histories(dated: pd.DataFrame) -> dict[str, _History]:
    rows = dated.dropna(subset=["patient_id", "start", "end"]).sort_values("start", kind="stable")
    starts, ends = _microseconds(rows["start"]), _latest(_microseconds(rows["end"]))
    labels, positions = rows["labels"].tolist(), defaultdict(list)
    for position, patient in enumerate(rows["patient_id"].tolist()):
        positions[patient].append(position)
    return {
        patient: _History(starts[own], ends[own], [labels[position] for position in own])
        for patient, own in positions.items()
    }


def _nearest(history: _History, time: int, tolerance_us: float) -> Verdict:
    """The labels of the rows that hold the recording's time or, failing those, are nearest to it."""
    distances = np.maximum(np.maximum(history.starts - _latest(time), time - history.ends), 0)
    if distances.min() > tolerance_us:
        return NO_MATCH
    rows = [history.labels[row] for row in np.flatnonzero(distances == distances.min()).tolist()]
    return None if None in rows else tuple(sorted({name for labels in rows for name in labels or ()}))


def _future(history: _History, time: int, config: EcgLabels, exact_onsets: bool) -> Verdict:
    """What is first diagnosed in (time + gap, time + horizon].

    A later ECG shows a diagnosis that began at some time since the one before, so its onset is not exact.
    """
    opens = max(_latest(time), time + config.gap_days * _DAY_US)
    closes = np.inf if config.horizon_days is None else time + config.horizon_days * _DAY_US
    known = [(start, {name.casefold() for name in labels}) for start, labels in _known(history)]
    found, unknown = [], None
    for name in config.future:
        onset = next((start for start, labels in known if name.casefold() in labels), np.inf)
        free = [start for start, _ in known if opens < start < onset or (exact_onsets and start == onset)]
        if onset <= opens:
            return ALREADY
        if onset <= closes and np.isfinite(onset):
            found.append(f"future_{name}")
        elif not free:
            unknown = SHORT_FOLLOW_UP if np.isfinite(onset) else NO_FOLLOW_UP
        elif free[-1] < closes < np.inf:
            unknown = SHORT_FOLLOW_UP
    return unknown or tuple(found)


def _known(history: _History) -> list[tuple[int, Labels]]:
    rows = zip(history.starts.tolist(), history.labels, strict=True)
    return [(start, labels) for start, labels in rows if labels is not None]


def _microseconds(times: pd.Series) -> NDArray[np.int64]:
    return times.to_numpy(dtype="datetime64[us]").astype(np.int64)


def _latest(time: Any) -> Any:
    """Midnight is a date without a time of day, which may mean any moment of that day."""
    return time + (time % _DAY_US == 0) * (_DAY_US - 1)
