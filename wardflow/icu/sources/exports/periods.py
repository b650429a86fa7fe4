"""One row for each stay or admission, from all the rows and versions that tell of it."""

import numpy as np
import pandas as pd

from wardflow.icu.sources.exports.answers import UNCLEAR
from wardflow.tabular.columns import Columns, Positions, Texts, filled, is_filled, is_null, masked, text_ranks
from wardflow.tabular.groups import Groups


def version_numbers(rows: Columns) -> Positions:
    """Higher for a newer version, of rows that come oldest first."""
    versions = Groups(rows["night"], rows["updated"])
    return versions.first[versions.number]


def periods(rows: Columns, name: str, as_of_s: float) -> Columns:
    """A row per id, with the newest value of each column. `clash` marks ids whose newest rows disagree."""
    rows = rows.assign(**{name: _ids(rows, name)})
    rows = rows.take(is_filled(rows[name]))
    # The end of a patient who is still there is a placeholder, and so is a no for their death.
    is_open = rows["open"] == 1
    rows = rows.assign(
        end=masked(rows["end"], is_open),
        end_known=masked(rows["end_known"], is_open),
        end_bad=rows["end_bad"] & ~is_open,
        died=masked(rows["died"], is_open & (rows["died"] == 0)),
    )
    ids, version = Groups(rows[name]), version_numbers(rows)
    is_newest = version == ids.highest(version)

    def extremes(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Among each id's newest rows."""
        return ids.min(masked(cells, ~is_newest)), ids.max(masked(cells, ~is_newest))

    found = Columns()
    for column, cells in rows.items():
        if column == "retracted" or column.endswith("_bad"):
            found[column] = ids.max(cells & is_newest)
        else:
            found[column] = ids.max(cells) if column.endswith("_elapsed") else ids.last(cells)
    found["clash"] = np.less(*extremes(text_ranks(rows["patient"]))) | np.less(*extremes(rows["start"]))
    # Overlapping extracts may each have closed a stay that was still going on.
    (_, newest_end_s), (_, known_s) = extremes(rows["end"]), extremes(rows["end_known"])
    end_s, (said_open, _) = filled(known_s, found["end_known"]), extremes(rows["open"])
    said_open = np.where((said_open == 1) & is_filled(newest_end_s), 0, said_open)
    least, most = extremes(rows["died"])
    is_later = end_s > as_of_s
    return found.assign(
        died=masked(filled(np.where(most > least, UNCLEAR, least), found["died"]), is_later),
        open=masked(said_open, is_later),
        end=masked(end_s, is_later | (said_open == 1)),
        end_from=masked(filled(newest_end_s, found["end"]), is_later | (said_open == 1)),
    ).take(~found["retracted"])


def _ids(rows: Columns, name: str) -> Texts:
    """Rows without an id get one from their patient and start. A lone end joins the start before it."""
    lacking = np.flatnonzero(is_null(rows[name]) & is_filled(rows["patient"]))
    if not len(lacking):
        return rows[name]
    own = rows.select("patient", "start", "end").take(lacking)
    order = Groups(own["patient"], filled(own["start"], own["end"]), is_filled(own["start"])).order
    own, ids = own.take(order), rows[name].copy()
    before = np.maximum.accumulate(np.where(is_filled(own["start"]), np.arange(own.rows), 0))
    start = pd.to_datetime(masked(own["start"][before], own["patient"][before] != own["patient"]), unit="s")
    ids[lacking[order]] = own["patient"] + start.strftime("@%Y-%m-%dT%H:%M").fillna("").to_numpy(object)
    return ids
