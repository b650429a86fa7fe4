"""Whether the score flow's data are going on in time.

De-identified dates lie in the future, so no time in the data is compared with the wall clock. Each export is
compared with the one before it, which the prediction log holds.
"""

import time
from pathlib import Path
from typing import Any

import numpy as np

from wardflow.config.operations import ScoringFeed
from wardflow.errors import DataRefused
from wardflow.files import read_json, write_json
from wardflow.operations.branches import stored_data
from wardflow.operations.feed import file_age_hours
from wardflow.registry.prediction_log import INPUTS, PredictionLog
from wardflow.workspace import Workspace


def stalled_hours(
    workspace: Workspace, branch: str, feed: ScoringFeed, path: str | Path, prediction_id: str
) -> float:
    """Take note of the export behind a prediction, and say for how long no newer data have come.

    Refuses an export that has shrunk by more than the feed allows.
    """
    log, stored, state = (
        PredictionLog(workspace),
        stored_data(branch),
        workspace.last_run(f"advance-{branch}"),
    )
    batch, _ = log.find(prediction_id)
    now: dict[str, Any] = {"batch": batch, "advanced_s": time.time()}
    then = read_json(state) if state.exists() else now
    hours = 0.0
    if then is not now and (log.folder / then["batch"]).exists():
        before, after = (stored.reach(log.folder / seen["batch"] / INPUTS) for seen in (then, now))
        if len(after) < (1 - feed.max_drop) * len(before):
            raise DataRefused(
                f"The export has shrunk from {len(before):,} records with data to {len(after):,}. Check the job that "
                f"writes it. If the fall is meant, set {branch}.scoring.feed.max_drop to 1 for one run."
            )
        if not (after > before.reindex(after.index, fill_value=-np.inf)).any():
            now["advanced_s"] = then["advanced_s"]
            hours = max((time.time() - then["advanced_s"]) / 3600, file_age_hours(path))
    write_json(state, now)
    return hours
