"""Validated, explained and versioned models from a hospital's ICU and ECG exports."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, overload

if TYPE_CHECKING:
    from wardflow.operations.loading import LoadedModel
    from wardflow.operations.portable.model import PortableModel

# Prefect sends its first event while it is imported, so these come before anything else.
# Child processes inherit them.
os.environ.update(
    DO_NOT_TRACK="1",
    DVC_NO_ANALYTICS="1",
    GX_ANALYTICS_ENABLED="false",
    MLFLOW_DISABLE_TELEMETRY="true",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS="false",
)


@overload
def load(workspace: str | Path, model: str) -> "LoadedModel": ...
@overload
def load(workspace: str | Path, *, allow_code: bool = False) -> "PortableModel": ...
def load(
    workspace: str | Path, model: str | None = None, *, allow_code: bool = False
) -> "LoadedModel | PortableModel":
    """A workspace's model, such as "icu@champion", "ecg@latest" or "icu@3". Call its `score(path)`.

    In place of both it takes the path of an exported file: `load("icu.wardflow")`. One that holds its author's
    own code is refused, unless `allow_code` is true.
    """
    if model is None:
        from wardflow.operations.portable.model import PortableModel

        return PortableModel(workspace, allow_code=allow_code)
    from wardflow.operations.loading import load_model

    return load_model(workspace, model)
