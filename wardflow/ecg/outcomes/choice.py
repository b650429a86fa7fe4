"""Which of the stored columns of labels one model reads, and each row's labels by them."""

from collections.abc import Iterable, Sequence

import pyarrow as pa

from wardflow.core.errors import ConfigError, DataRefused, suggest
from wardflow.ecg.config import EcgLabels
from wardflow.ecg.sources.label_columns import MAX_LABELS, NO_LABEL_COLUMN
from wardflow.ecg.sources.label_rows import LabelRows
from wardflow.ecg.sources.label_sheet import named, no_labels

Labels = tuple[str, ...]


def row_labels(rows: LabelRows, config: EcgLabels, format: str) -> list[Labels | None]:
    """Each row's labels. One unknown cell makes them unknown."""
    chosen = (
        [_chosen_set(rows, config)]
        if rows.sets
        else _chosen_columns(rows, config)
        if format == "files"
        else rows.usual
    )
    columns = [_cells_as_labels(name, rows.cells[name]) for name in chosen]
    found = [
        None if None in row else tuple(sorted({label for labels in row for label in labels}))
        for row in zip(*columns, strict=True)
    ]
    if wanted := [*config.only, *config.future]:
        of_columns = (name for name in chosen if pa.types.is_boolean(rows.cells[name].type))
        _require_known(wanted, {*of_columns, *(name for labels in found for name in labels or ())})
    return found


def _chosen_set(rows: LabelRows, config: EcgLabels) -> str:
    """Naming a statement, such as AFIB, is enough to choose the set that has it."""
    wanted = {name.upper() for name in (*config.only, *config.future)}
    fitting = (
        name
        for name in (config.set, "statements", "superclasses")
        if wanted <= set(map(str.upper, rows.sets[name]))
    )
    return next(fitting, config.set)


def _chosen_columns(rows: LabelRows, config: EcgLabels) -> Sequence[str]:
    chosen = [_stored_column(rows, name) for name in config.columns] or rows.usual
    if not chosen:
        raise no_labels(NO_LABEL_COLUMN)
    # An empty cell in a column that is not asked for must not cost the row.
    wanted = [named(chosen, [name]) for name in config.future or config.only]
    if wanted and all(wanted):
        chosen = [name for name in chosen if name in wanted]
    if len(chosen) > MAX_LABELS:
        raise DataRefused(f"The table of labels has more than the limit of {MAX_LABELS:,} labels.")
    return chosen


def _stored_column(rows: LabelRows, name: str) -> str:
    if (column := name if name in rows.cells else named(rows.cells, [name])) is None:
        raise ConfigError(
            f"The table of labels has no column {name!r} of 0 and 1, or of labels that patients share. "
            f"If it is a column of text, list it in ecg.labels.text_columns as well. {suggest(name, rows.cells)}"
        )
    return column


def _cells_as_labels(name: str, cells: pa.Array) -> list[Sequence[str] | None]:
    if pa.types.is_boolean(cells.type):
        meanings = {False: (), True: (name,)}
        return [meanings.get(cell) for cell in cells.to_pylist()]
    return cells.to_pylist()


def _require_known(names: Iterable[str], known: set[str]) -> None:
    for name in names:
        if name.casefold() not in map(str.casefold, known):
            raise ConfigError(
                f"ecg.labels names {name!r}, but nothing has that label. {suggest(name, known)}"
            )
