"""Whether the score flow's data are going on in time.

De-identified dates lie in the future, so no time in the data is compared with the wall clock. Each export is
compared with the one before it, which the prediction log holds.
"""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from wardflow.config.operations import ScoringFeed
from wardflow.core.errors import DataRefused
from wardflow.core.files import read_json, write_json
from wardflow.operations.feed import file_age_hours
from wardflow.operations.loading import LoadedModel
from wardflow.registry.prediction_log import PredictionLog

_FEWEST = 4
"""With fewer stays than this, a site may stand still, or stays may go back in time, by chance."""
_EVERYWHERE = ""


class _LastExport(TypedDict):
    batch: str
    advanced_s: dict[str, float]
    """When newer data last came, as Unix time: for each site, and for all under `_EVERYWHERE`."""


@dataclass(frozen=True)
class Advance:
    stalled_hours: float
    """For how long no newer data have come: none at all, or none for the open stays of some site."""
    is_of_one_site: bool
    went_back: int
    """The number of records whose newest data are older than before, if that is most of them."""


def note_advance(model: LoadedModel, feed: ScoringFeed, path: str | Path, prediction_id: str) -> Advance:
    """Take note of the export behind a prediction. Refuses one that has shrunk by more than the feed allows."""
    workspace, name = model.workspace, model.version.model
    log, stored, state = (
        PredictionLog(workspace),
        model.branch.stored(),
        workspace.last_run(f"advance-{name}"),
    )
    batch, now_s = log.find_new(prediction_id), time.time()
    then: _LastExport = read_json(state) if state.exists() else {"batch": "none", "advanced_s": {}}
    with log.inputs(batch) as inputs:
        before = (after := stored.reach(inputs)).head(0)
    if state.exists() and (earlier := log.batch(then["batch"])):
        with log.inputs(earlier) as inputs:
            before = stored.reach(inputs)
    if len(after) < (1 - feed.max_drop) * len(before):
        setting = workspace.params().setting(name, "scoring.feed.max_drop")
        raise DataRefused(
            f"The export has shrunk from {len(before):,} records with data to {len(after):,}. Check the job that "
            f"writes it. If the fall is meant, set {setting} to 1 for one run."
        )
    sites = after.index.to_frame().reindex(columns=["site"])["site"].to_numpy()
    after, before = (reach.set_axis(reach.index.get_level_values(0)) for reach in (after, before))
    before = before[~before.index.duplicated()].reindex(after.index)
    is_newer, went_back = ~(after <= before), int((after < before).sum())
    by_site = is_newer.groupby(sites).agg(["any", "size"])
    moves = {_EVERYWHERE: is_newer.any(), **by_site.loc[by_site["size"] >= _FEWEST, "any"]}
    advanced_s = {
        site: now_s if moved else then["advanced_s"].get(site, now_s) for site, moved in moves.items()
    }
    write_json(state, _LastExport(batch=batch.name, advanced_s=advanced_s))
    hours = max((now_s - min(advanced_s.values())) / 3600, 0 if is_newer.any() else file_age_hours(path))
    is_most = went_back >= max(_FEWEST, before.count() / 2)
    return Advance(hours, bool(is_newer.any()), went_back if is_most else 0)
