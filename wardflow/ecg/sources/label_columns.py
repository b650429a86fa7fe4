"""Which columns of a hospital's table can hold labels, and what their cells say."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from wardflow.ecg.config import EcgLabels
from wardflow.ecg.sources.catalog import as_arrow
from wardflow.ecg.sources.label_rows import NAMES, LabelRows
from wardflow.ecg.sources.label_sheet import ROLE_KEYS, columns_by_role, configured_column, no_labels
from wardflow.tabular.cells import UNKNOWN_WORDS, yes_or_no
from wardflow.tabular.header import name_key

MAX_LABELS = 1000
NO_LABEL_COLUMN = "The table of labels has no column of 0 and 1, and none called labels."

_LIST_NAMES = ("labels", "label", "diagnoses", "diagnosis", "dx")
_PERSONS_NAME = re.compile("(patient|first|last|given|family|middle|maiden|full|sur|fore)*names?")
_KEY_ROLES = ("record", "patient", "time", "start", "end")
_UNKNOWN = UNKNOWN_WORDS - {"none"}  # which says that the ECG has no label
_MIN_BINARY_SHARE = 0.9
# A chosen column of 0 and 1 with many spoilt cells must not turn into labels called "0" and "1".
_MIN_BINARY_SHARE_IF_CHOSEN = 0.5


def read_label_rows(table: pd.DataFrame, keys: pd.DataFrame, config: EcgLabels) -> LabelRows:
    """Every column that some model could learn from. `keys` has a row for each of the table's."""
    roles = columns_by_role(table, config)
    listed = [configured_column(table, name) for name in config.text_columns]
    # A record's label names may be spread over several rows.
    groups = keys["file"].tolist() if "file" in keys else range(len(table))
    cells, usual, unconfirmed = {}, [], []
    for name in table.columns.difference([column for role in _KEY_ROLES if (column := roles[role])]):
        key, (truth, share) = name_key(name), _truth(table[name])
        is_list = key in _LIST_NAMES
        if (is_list or share >= _MIN_BINARY_SHARE) and key not in ROLE_KEYS:
            usual.append(name)
        if share >= (_MIN_BINARY_SHARE if is_list else _MIN_BINARY_SHARE_IF_CHOSEN):
            cells[name] = pa.array(truth == 1, mask=np.isnan(truth))
        elif is_list or name in listed:
            cells[name] = _label_names(table[name], groups)
        elif not _PERSONS_NAME.fullmatch(key) and _has_few_words(table[name]):
            cells[name] = _label_names(table[name], groups)
            unconfirmed.append(name)
    if not cells:
        raise no_labels(NO_LABEL_COLUMN)
    return LabelRows(keys, cells, usual, unconfirmed=unconfirmed)


def _truth(cells: pd.Series) -> tuple[np.ndarray, float]:
    """The column as 0, 1 and NaN for unknown, and the share of its filled cells that say yes or no."""
    filled = (cells.notna() & ~cells.str.lower().isin(UNKNOWN_WORDS)).to_numpy()
    truth = yes_or_no(as_arrow(cells))
    return truth, float(np.isfinite(truth[filled]).mean()) if filled.any() else 0


def _words(cell: str) -> list[str]:
    words = (word.strip(" []'\"") for word in re.split(r"[;,|]", cell))
    return [word for word in words if word and word.lower() != "none"]


def _has_few_words(cells: pd.Series) -> bool:
    seen: set[str] = set()
    for cell in cells.dropna().unique():
        seen.update(_words(cell))
        if len(seen) > MAX_LABELS:
            return False
    return True


def _label_names(cells: pd.Series, groups: Sequence[object]) -> pa.Array:
    """For each row, the names in all rows of its group. A row of no group, which is NaN, has none."""
    texts = cells.fillna("").tolist()
    words = {cell: _words(cell) for cell in set(texts) if cell.lower() not in _UNKNOWN}
    names: dict[object, list[str]] = defaultdict(list)
    for group, cell in zip(groups, texts, strict=True):
        if cell in words and isinstance(group, str | int):
            names[group] += words[cell]
    distinct = {group: sorted(set(own)) for group, own in names.items()}
    return pa.array([distinct.get(group) for group in groups], NAMES)
