"""Validated, explained and versioned models from a hospital's ICU and ECG exports."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wardflow.operations.loading import LoadedModel

# Prefect sends its first event while it is imported, so these come before anything else.
# Child processes inherit them.
os.environ.update(
    DO_NOT_TRACK="1",
    DVC_NO_ANALYTICS="1",
    GX_ANALYTICS_ENABLED="false",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS="false",
)


def load(workspace: str | Path, model: str) -> "LoadedModel":
    """A registered model, such as "icu@champion", "ecg@latest" or "icu@3". Call its `score(path)`."""
    from wardflow.operations.loading import load_model

    return load_model(workspace, model)
