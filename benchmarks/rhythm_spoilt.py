"""How often a spoilt rhythm window is repaired and alerts, or else gets a caution, by its annotation.

    python benchmarks/rhythm_spoilt.py WORKSPACE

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
from wardflow.rhythm.scoring.cautions import REPAIRED
from wardflow.rhythm.scoring.model import Model
from wardflow.rhythm.sources.strips import read_records, read_strip

SPOILT = {
    "as recorded": lambda wave: wave,
    "at a twentieth of the gain": lambda wave: wave / 20,
    "clipped at the quartiles": lambda wave: wave.clip(*np.nanquantile(wave, [0.25, 0.75])),
    "clipped at the eighths": lambda wave: wave.clip(*np.nanquantile(wave, [0.125, 0.875])),
    "a quarter missing": lambda wave: np.where(np.arange(len(wave)) % 2000 < 500, np.nan, wave),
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
        for label, rows in windows.merge(labels[["record_id", "start_s", "label"]]).groupby("label"):
            repaired, unscored = rows[rows["caution"] == REPAIRED], rows.dropna(subset="not_scored")
            print(
                f"{name}, {len(rows):,} {'shockable' if label else 'others'}: {len(repaired):,} repaired, of which "
                f"{repaired['alert'].mean():.1%} alert; {len(unscored):,} not scored, of which "
                f"{unscored['caution'].notna().mean():.1%} have a caution"
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
