"""The ECG branch under the monitor: signal quality, beats and their CorEx factors, patients and labels."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wardflow.core.errors import ConfigError, DataRefused
from wardflow.core.manifest import Source
from wardflow.core.store import Store
from wardflow.ecg.config import Ecg, EcgData
from wardflow.ecg.data.beat_frame import R_INDEX
from wardflow.ecg.data.beats import STRETCH_SAMPLES, Beat, representative_beat
from wardflow.ecg.leads import RATE_HZ
from wardflow.ecg.models.factors import TIMES_MS, VARIABLES
from wardflow.ecg.outcomes.labelling import label_ingested
from wardflow.ecg.results import EcgResults
from wardflow.ecg.scoring.model import Model
from wardflow.ecg.scoring.records import records_from_ingested
from wardflow.ecg.sources.ingest import RECORDS, ingest
from wardflow.evaluation.drift_observations import Entries, Kind, Signal, Signals
from wardflow.evaluation.observer import Observer, Watched
from wardflow.evaluation.results import factors_of
from wardflow.methods.corex.estimator import LinearCorex
from wardflow.waveforms.channels import LEADS

AMPLITUDE = Signal(Kind.VALUE, "ECG amplitude", "mV")
_MASKED_SHARE = 0.1
_BEAT_SAMPLES = R_INDEX + TIMES_MS * RATE_HZ // 1000
_QRS = slice(R_INDEX - 5, R_INDEX + 6)

Millivolts = NDArray[np.float32]


class EcgObserver(Observer[Ecg]):
    noun = "ECGs"
    max_patients = 4000

    def __init__(self, watched: Watched[Ecg, EcgResults]) -> None:
        super().__init__(watched)
        self._predictor = cast(Model, watched.model).predictor
        folder = watched.folder / "corex" / "beats"
        factors = factors_of(watched.results["corex"]["fits"]["beats"])
        self._factors = LinearCorex.load(folder) if factors else None
        self._factor_names = [f"the beat's {factor['name']}" for factor in factors]

    def with_labels(self, path: str | Path, config: EcgData, ingested: Path, scratch: Path) -> Path:
        """The table of labels also gives sites, ages and sexes."""
        out, folder, forgotten = (scratch / "labelled", Path(path).expanduser(), self.watched.forgotten)
        if not folder.is_dir():
            return ingested
        try:
            source = Source.scan(folder).without(forgotten)
            # A few weeks' ECGs may be too few to show that a column holds labels.
            labels = config.labels.model_copy(update={"text_columns": config.labels.columns})
            store = Store(scratch / "store")
            ingest(source, config.source.format, labels, out, store, forgotten, config.source.encoding)
        except (ConfigError, DataRefused):
            return ingested  # labels have not arrived
        return out

    def labels(self, labelled: Path, config: EcgData) -> pd.DataFrame:
        try:
            records = label_ingested(labelled, config.labels, config.source.format).dropna(subset="labels")
        except (ConfigError, DataRefused):
            return pd.DataFrame()  # this model's labels have not arrived
        found = [{label.casefold() for label in labels} for labels in records["labels"]]
        columns = {
            f"label_{name}": [name.casefold() in own for own in found] for name in self._predictor.labels
        }
        return records[["record_id"]].assign(**columns)

    def inputs(self, ingested: Path, labelled: Path, ids: pd.Index) -> tuple[pd.DataFrame, Signals]:
        facts = pd.read_parquet(labelled / RECORDS, columns=["record_id", "site", "age", "sex"])
        facts = facts.drop_duplicates("record_id").set_index("record_id")
        members, male = ids.get_indexer(facts.index), facts["sex"].map({"female": 0.0, "male": 1.0})
        pieces = [
            (Signal(Kind.VALUE, "age", "a"), Entries.of(members, facts["age"])),
            (Signal(Kind.FACT, "male"), Entries.of(members, male)),
        ]
        for batch in records_from_ingested(ingested, self._predictor.contract):
            pieces += self._measure({r.record_id: r.signal for r in batch if r.signal is not None}, ids)
        return facts, pieces

    def _measure(self, signals: Mapping[str, Millivolts], ids: pd.Index) -> Iterator[tuple[Signal, Entries]]:
        beats = {name: representative_beat(signal) for name, signal in signals.items()}
        rows = [quality(signals[name], beat) for name, beat in beats.items()]
        members = ids.get_indexer(pd.Index(list(beats), dtype="str"))
        for signal in dict.fromkeys(signal for row in rows for signal in row):
            yield signal, Entries.of(members, [row.get(signal, np.nan) for row in rows])
        shapes = [beat.waveform_mv[:, _BEAT_SAMPLES].ravel() for beat in beats.values() if beat]
        if self._factors and shapes:
            scores = self._factors.transform(pd.DataFrame(np.array(shapes), columns=list(VARIABLES)))
            have_beats = members[[beat is not None for beat in beats.values()]]
            for name, values in dict(zip(self._factor_names, scores.T, strict=True)).items():
                yield Signal(Kind.FACTOR, name), Entries.of(have_beats, values)


def quality(signal_mv: Millivolts, beat: Beat | None) -> dict[Signal, Any]:
    """One ECG's measures. Of a long recording, amplitude and noise come from the first 30 s."""
    is_masked = np.isnan(signal_mv).mean(axis=1) > _MASKED_SHARE
    found: dict[Signal, Any] = {
        Signal(Kind.QUALITY, "ECG duration", "s"): signal_mv.shape[1] / RATE_HZ,
        Signal(Kind.FAULT, "no usual beat can be found"): beat is None,
    }
    for lead, masked in zip(LEADS, is_masked, strict=True):
        found[Signal(Kind.FAULT, f"lead {lead} is absent, flat or clipped")] = masked
    start = signal_mv[:, :STRETCH_SAMPLES]
    whole = start[~np.isnan(start).any(axis=1)]
    if whole.size and (seconds := whole.shape[1] // RATE_HZ) > 1:
        baseline = np.median(whole[:, : seconds * RATE_HZ].reshape(len(whole), seconds, RATE_HZ), axis=2)
        found[Signal(Kind.QUALITY, "baseline wander", "mV")] = np.median(baseline.std(axis=1))
        # Most of a strip lies between QRS complexes, where a clean signal hardly bends.
        found[Signal(Kind.QUALITY, "ECG noise", "mV")] = np.median(np.abs(np.diff(whole, 2)).mean(axis=0))
    if beat:
        found[AMPLITUDE] = np.nanmedian(np.ptp(beat.waveform_mv, axis=1))
        found[Signal(Kind.QUALITY, "heart rate", "/min")] = beat.heart_rate_bpm
        if not np.isnan(area := beat.waveform_mv[LEADS.index("I"), _QRS].sum()):
            found[Signal(Kind.FAULT, "lead I is inverted, as when the arm electrodes are swapped,")] = (
                area < 0
            )
    return found
