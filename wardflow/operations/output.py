"""Where scores are written."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from wardflow.core.errors import ConfigError
from wardflow.core.files import replacing
from wardflow.core.spreadsheet import write_csv


def score_writer(out: Path) -> Callable[[pd.DataFrame], None]:
    """Check the destination before the work is done, and return what writes to it."""
    writers = {".parquet": _write_parquet, ".csv": write_csv}
    if out.suffix.lower() not in writers or out.is_dir():
        raise ConfigError("--out must name a file that ends in .parquet or .csv.")
    return lambda scores: writers[out.suffix.lower()](scores, out)


def _write_parquet(frame: pd.DataFrame, path: Path) -> None:
    with replacing(path) as draft:
        frame.to_parquet(draft, index=False)
