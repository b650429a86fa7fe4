"""Made-up inputs with the scores that a version gave them, to notice when an upgrade changes its answers."""

from pathlib import Path

import numpy as np
import pandas as pd

from wardflow.core.errors import VerificationFailed, WardflowError
from wardflow.core.protocols import BranchModel
from wardflow.registry.version import Version

TOLERANCE = 1e-4


def write_probe(model: BranchModel, version_folder: Path) -> None:
    folder = version_folder / "probe"
    (folder / "inputs").mkdir(parents=True)
    model.write_probe(folder / "inputs")
    scores = model.score_ingested(folder / "inputs")
    if scores["not_scored"].notna().all():
        raise WardflowError("The new model scored none of its own made-up inputs.")
    scores.to_parquet(folder / "scores.parquet", index=False)


def check_probe(model: BranchModel, version: Version) -> None:
    folder = version.folder / "probe"
    gap = largest_gap(pd.read_parquet(folder / "scores.parquet"), model.score_ingested(folder / "inputs"))
    if gap > TOLERANCE:
        size = f"risks moved by up to {gap:.2g}" if np.isfinite(gap) else "it gives other rows"
        raise VerificationFailed(
            f"With the installed code and libraries, {version.name} no longer gives the scores that it gave when it "
            f"was registered: {size}. Install the versions that `wardflow audit show {version.name}` lists, or retrain."
        )


def largest_gap(expected: pd.DataFrame, found: pd.DataFrame) -> float:
    """The largest difference in risk between two tables of scores. Infinite if they differ otherwise."""
    risks = [column for column in expected if column.startswith("risk")]
    if len(expected) != len(found) or not set(risks) <= set(found):
        return np.inf
    before, after = (table[risks].to_numpy(dtype=float, na_value=np.nan) for table in (expected, found))
    gaps = np.abs(before - after)
    if (np.isnan(before) != np.isnan(after)).any():
        return np.inf
    if "alert" in expected:
        # An alert may flip only where the risk, which has then moved, sits on the threshold.
        flipped = expected["alert"].fillna(False).to_numpy() != found["alert"].fillna(False).to_numpy()
        if (flipped & (gaps[:, 0] == 0)).any():
            return np.inf
    return float(np.nanmax(gaps, initial=0.0))
