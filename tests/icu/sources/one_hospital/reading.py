"""An export as `check --out` shows it."""

import pandas as pd
import yaml

from tests.icu.hospital import NO_FLOORS
from wardflow.core.workspace import Workspace
from wardflow.tasks.check import check_sources


def as_read(folder, source, variables, **task):
    """Its stays with their labels of death, and their hourly values."""
    section = {
        "source": source,
        "variables": {name: {} for name in variables},
        "task": {"outcome": "death", **task},
        "contract": NO_FLOORS,
    }
    workspace = Workspace(folder)
    workspace.params_file.write_text(yaml.safe_dump({"icu": section}))
    check_sources(workspace, folder / "read")
    return [pd.read_parquet(folder / "read" / f"{name}.parquet") for name in ("stays", "values")]
