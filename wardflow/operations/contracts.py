"""Where a version's input contract lies: what its training inputs looked like."""

from pathlib import Path

import pandas as pd

from wardflow.core.errors import ConfigError
from wardflow.core.locks import hold
from wardflow.core.progress import progress
from wardflow.core.protocols import BranchModel
from wardflow.core.store import Store
from wardflow.core.workspace import Workspace
from wardflow.registry.looks import is_read_only
from wardflow.registry.registry import Registry
from wardflow.registry.version import Version
from wardflow.registry.version_data import MEMBERS, VersionData

CONTRACT = "contract"
WAIT_S = 3600


def write_contract(model: BranchModel, ingested: Path, members: Path, out: Path) -> None:
    """Describe the inputs of the training patients in `out`. `members` is the cohort's file."""
    cohort = pd.read_parquet(members)
    out.mkdir(exist_ok=True)
    model.write_contract(ingested, set(cohort.loc[cohort["split"] == "train", "patient_id"]), out)


def contract_folder(workspace: Workspace, version: Version, model: BranchModel) -> Path:
    """The folder of a version's contract. One from release 0.1.0 has none, so it is made from its pinned data."""
    if (version.folder / CONTRACT).is_dir():
        return version.folder / CONTRACT

    def build(out: Path) -> None:
        progress(f"Describing the training inputs of {version.name}, once")
        with workspace.scratch() as scratch:
            VersionData(Registry.open(workspace)).check_out(version, ["ingest", MEMBERS], scratch)
            write_contract(model, scratch / "ingest", scratch / MEMBERS, out)

    try:
        with hold(workspace, "contracts", WAIT_S):
            return Store(workspace.data / "store" / "contracts").cached(version.sha256, build)
    except OSError:
        if not is_read_only(workspace):
            raise
        # Making it elsewhere would copy the whole cohort out of the workspace.
        raise ConfigError(
            f"{version.name} is from release 0.1.0, and its input contract cannot be made in a read-only copy. "
            "Score or explain with it once in the workspace itself, then copy that."
        ) from None
