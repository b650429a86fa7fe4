"""What a version's training ECGs looked like. It holds aggregates only."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wardflow.core.files import digest, read_json, write_json
from wardflow.core.privacy import MIN_PATIENTS
from wardflow.ecg.leads import RATE_HZ
from wardflow.ecg.scoring.checks.filtering import (
    FEWEST_PATIENTS,
    MILD,
    STRONG,
    Filtering,
    can_tell,
    high_passed_beats,
)
from wardflow.ecg.scoring.checks.heartbeat import origins
from wardflow.ecg.scoring.checks.likeness import Likeness, traits
from wardflow.ecg.scoring.checks.pieces import Pieces, cut
from wardflow.ecg.scoring.checks.wiring import Wiring, have_limbs
from wardflow.ecg.scoring.records import BATCH_RECORDS, Shard, batches, shards_of
from wardflow.ecg.sources.ingest import RECORDS
from wardflow.waveforms.channels import LEADS

MAX_PATIENTS = 3000

_FILE = "ecg.json"
_AGE_TAIL = 0.005


@dataclass(frozen=True)
class InputContract:
    """A part that too few patients would stand behind is None, and is not checked."""

    leads: list[str]
    """Those that most training ECGs have."""
    ages: list[int] | None
    """The lowest and highest in whole years. "Over 89" counts as 90: the data show no more."""
    wiring: Wiring | None
    likeness: Likeness | None
    filtering: Filtering | None = None

    @classmethod
    def fit(cls, ingested: Path, patients: set[str], settings: Mapping[str, Any]) -> Self:
        """From one ECG each of a sample of these patients. `settings` are the version's `ecg.contract`."""
        records = pd.read_parquet(ingested / RECORDS, columns=["record_id", "patient_id", "age"])
        records = records[records["patient_id"].isin(patients)]
        shuffled = records.sort_values("record_id", key=lambda ids: ids.map(digest))
        each = shuffled.drop_duplicates("patient_id")
        ages = _age_range(shuffled[shuffled["age"] >= 0].drop_duplicates("patient_id")["age"].to_numpy())
        beats, rows, mild, strong = [], [], [], []
        for pieces in _first_pieces(ingested, set(each["record_id"][:MAX_PATIENTS]), settings):
            has_beats, is_generated = origins(pieces)
            is_ecg = has_beats & ~is_generated
            beats += list(pieces.beat_mv[is_ecg])
            rows += list(traits(pieces)[is_ecg])
            is_telling = is_ecg & can_tell(pieces.beat_mv)
            mild += list(high_passed_beats(pieces, MILD)[is_telling])
            strong += list(high_passed_beats(pieces, STRONG)[is_telling])
        if len(rows) < MIN_PATIENTS:
            return cls(list(LEADS), ages, None, None)
        beats_mv = np.array(beats)
        leads = np.array(LEADS)[np.isfinite(beats_mv[:, :, 0]).mean(axis=0) >= 0.5].tolist()
        wired = beats_mv[have_limbs(beats_mv)]
        wiring = Wiring.fit(wired) if len(wired) >= MIN_PATIENTS else None
        usual = np.array([*beats_mv[can_tell(beats_mv)], *mild])
        filtering = Filtering.fit(usual, np.array(strong)) if len(strong) >= FEWEST_PATIENTS else None
        return cls(leads, ages, wiring, Likeness.fit(np.array(rows)) if leads else None, filtering)

    def save(self, folder: Path) -> None:
        write_json(folder / _FILE, asdict(self))

    @classmethod
    def load(cls, folder: Path) -> Self:
        stored = read_json(folder / _FILE)
        kinds: dict[str, type] = {"wiring": Wiring, "likeness": Likeness, "filtering": Filtering}
        for name, kind in kinds.items():
            stored[name] = stored.get(name) and kind(**{k: np.array(v)[()] for k, v in stored[name].items()})
        return cls(**stored)


def _first_pieces(ingested: Path, ids: set[str], settings: Mapping[str, Any]) -> Iterator[Pieces]:
    """Of these records. A long one must not outweigh the others."""
    shards = (
        Shard(shard.path, {file: name for file, name in shard.ids.items() if name in ids})
        for shard in shards_of(ingested, None)
    )
    records = (
        record for shard in shards if shard.ids for batch in batches(shard, settings) for record in batch
    )
    starts = (record.signal[:, : 10 * RATE_HZ].copy() for record in records if record.signal is not None)
    while some := list(islice(starts, BATCH_RECORDS)):
        yield from cut(some)


def _age_range(ages: NDArray[np.float64]) -> list[int] | None:
    if len(ages) < MIN_PATIENTS:
        return None
    # In a small cohort the tails are single patients, whose ages must not be stored.
    step = 1 if len(ages) * _AGE_TAIL >= MIN_PATIENTS else 5
    low, high = np.quantile(ages, [_AGE_TAIL, 1 - _AGE_TAIL]) / step
    return [step * int(low), step * int(np.ceil(high))]
