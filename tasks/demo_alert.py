"""The alert that the demo ends with."""

from pathlib import Path
from typing import Any

import pandas as pd

from wardflow.core.files import write_text
from wardflow.core.workspace import Workspace
from wardflow.operations.loading import load_model


def explain_an_alert(workspace: Workspace, page: Path) -> dict[str, Any] | None:
    """Write the page of a test stay that alerted before its onset, and return that alert. None if none did."""
    rows = pd.read_parquet(workspace.data / "icu" / "evaluate" / "predictions.parquet")
    in_time = rows[rows["alert"] & (rows["label"] == 1) & (rows["hours_since_onset"] < 0)]
    if in_time.empty:
        return None
    stay, hour = in_time.loc[in_time["risk"].idxmax(), ["stay_id", "hour"]]
    file = next(workspace.source_path("icu").rglob(f"{stay}.psv"))
    html, alerts = load_model(workspace.root, "icu@latest").explain_with_reasons(file, None, True, None)
    write_text(page, html)
    return next({**alert, "page": page} for alert in alerts if alert["hour"] == hour)
