"""How often a rhythm window that is not scored gets a caution, by its annotation.

    python benchmarks/ecg_unscored_windows.py WORKSPACE

WORKSPACE has run on annotated strips. All of its records count, also those that the detector learnt from.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from wardflow.core.store import Store
from wardflow.rhythm.config import RhythmLabels
from wardflow.rhythm.data.validate import read_windows
from wardflow.rhythm.data.windows import Strip
from wardflow.rhythm.outcomes.labels import label_windows
from wardflow.rhythm.scoring.cautions import LOOKS_SHOCKABLE
from wardflow.rhythm.scoring.model import Model
from wardflow.rhythm.sources.strips import read_records, read_strip

SPOILT = {
    "as recorded": lambda wave: wave,
    "at a twentieth of the gain": lambda wave: wave / 20,
    "clipped at the quartiles": lambda wave: wave.clip(*np.nanquantile(wave, [0.25, 0.75])),
    "a tenth missing": lambda wave: np.where(np.arange(len(wave)) % 500 < 50, np.nan, wave),
}


def main(workspace):
    model, ingested = Model(workspace / "models/rhythm"), workspace / "data/rhythm/ingest"
    with TemporaryDirectory() as scratch:
        labels = label_windows(
            read_windows(ingested, Store(Path(scratch)), model.gates)[1], RhythmLabels().rapid_bpm
        )
    strips = {r["record_id"]: read_strip(ingested, r) for r in read_records(ingested) if not r["problem"]}
    for name, spoil in SPOILT.items():
        windows = pd.concat(
            model.checked_windows(Strip(spoil(strip.millivolts).astype("f4"), strip.rate_hz)).assign(
                record_id=id
            )
            for id, strip in strips.items()
        )
        unscored = windows.dropna(subset="not_scored").merge(labels[["record_id", "start_s", "label"]])
        for label, rows in unscored.groupby("label"):
            print(
                f"{name}, {'shockable' if label else 'others'}: {len(rows):,} not scored, "
                f"{(rows['caution'] == LOOKS_SHOCKABLE).mean():.1%} look shockable, "
                f"{rows['caution'].notna().mean():.1%} have a caution"
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
