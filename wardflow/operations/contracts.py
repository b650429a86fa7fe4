"""Where a version's input contract lies: what its training inputs looked like."""

from pathlib import Path

import pandas as pd

from wardflow.locks import hold
from wardflow.operations.branches import BranchModel
from wardflow.progress import progress
from wardflow.registry.holdings import MEMBERS, Holdings
from wardflow.registry.registry import Registry
from wardflow.registry.version import Version
from wardflow.store import Store
from wardflow.workspace import Workspace

CONTRACT = "contract"
WAIT_S = 3600


def write_contract(model: BranchModel, ingested: Path, members: Path, out: Path) -> None:
    """From the training patients alone. `members` is the cohort's file."""
    cohort = pd.read_parquet(members)
    out.mkdir(exist_ok=True)
    model.write_contract(ingested, set(cohort.loc[cohort["split"] == "train", "patient_id"]), out)


def contract_folder(workspace: Workspace, version: Version, model: BranchModel) -> Path:
    """A version of release 0.1.0 holds none, and is never changed. Its contract is made from its pinned data."""
    if (version.folder / CONTRACT).is_dir():
        return version.folder / CONTRACT

    def build(out: Path) -> None:
        progress(f"Describing the training inputs of {version.name}, once")
        with workspace.scratch() as scratch:
            Holdings(Registry.open(workspace)).check_out(version, ["ingest", MEMBERS], scratch)
            write_contract(model, scratch / "ingest", scratch / MEMBERS, out)

    with hold(workspace, "contracts", WAIT_S):
        return Store(workspace.data / "store" / "contracts").cached(version.sha256, build)
