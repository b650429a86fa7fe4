"""What would stop a labelled cohort from being trained on, found without training."""

from pathlib import Path

from wardflow.core.branch import DryRun
from wardflow.core.errors import DataRefused
from wardflow.core.store import Store
from wardflow.icu.config import Icu
from wardflow.icu.data.cohort import build_cohort
from wardflow.icu.grid import read_grids
from wardflow.icu.models.predictors.gil import GIL
from wardflow.icu.models.targets import FEWEST_PATIENTS, NO_TEST_STAY, labelled_rows, require_both_classes


def require_trainable(tried: DryRun[Icu], scratch: Path) -> None:
    """Grid the cohort in `scratch`, and raise what the steps that train and test would."""
    (grids := scratch / "grid").mkdir()
    build_cohort(
        tried.outputs["validate"], tried.outputs["labels"], tried.split, grids, Store(scratch / "store")
    )
    for split in FEWEST_PATIENTS:
        require_both_classes(read_grids(grids, split), split)
    if not any(len(labelled_rows(grid)) for grid in read_grids(grids, "test")):
        raise DataRefused(NO_TEST_STAY)
    if (settings := GIL.settings_in(tried.config)).device != "auto":
        from wardflow.icu.models.gil import require_device  # torch is slow to import

        require_device(settings)
