"""A registered ECG model, ready to score and to explain."""

from collections.abc import Callable, Mapping
from itertools import chain, compress, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from wardflow.core.errors import DataRefused
from wardflow.core.parallel import spread
from wardflow.ecg.models.predictor import SCORING, Predictor, computing
from wardflow.ecg.scoring.checks.contract import InputContract
from wardflow.ecg.scoring.checks.verdicts import (
    MOSTLY_MASKED,
    Verdict,
    judge,
    masked_shares,
    refuse_wrong_gain,
)
from wardflow.ecg.scoring.records import (
    ScoringRecord,
    Shard,
    batches,
    records_from_ingested,
    shards_of,
    write_probe,
)
from wardflow.ecg.sources.ingest import RECORDS
from wardflow.waveforms.arrays import write_signals
from wardflow.waveforms.channels import LEADS

if TYPE_CHECKING:
    from wardflow.reports.page import Chapter

MAX_EXPLAINED = 3
NO_KNOWN_LEAD = "none of its usable leads was in the training data"
OTHER_LEADS = "the risks are not calibrated for this set of leads"

_VERDICT_TYPES = {"not_scored": "str", "caution": "str", "log_gain": "float64"}


class Model:
    """Loads from a folder laid out as models/ecg/."""

    def __init__(self, folder: Path) -> None:
        self._folder = Path(folder)
        self.predictor = Predictor.load(self._folder / "predictor", SCORING.device)

    def write_given(self, given: Mapping[str, Any], config: Any, folder: Path) -> None:
        named = {"record_id": config.labels.record_column, "patient_id": config.labels.patient_column}
        table = write_signals(given, folder).rename(columns={old: new for old, new in named.items() if new})
        table.to_csv(folder / "records.csv", index=False, encoding=config.source.encoding)

    def write_probe(self, folder: Path) -> None:
        write_probe(folder)

    def score_ingested(self, folder: Path, patients: set[str] | None = None) -> pd.DataFrame:
        """`record_id`, `risk_<LABEL>` and `not_scored` for each record. No labels are read.

        An ECG that cannot be read, or that the model's contract refuses, has no risks and the reason instead.
        """
        return self._by_batch(self._score, folder, patients)

    def write_contract(self, ingested: Path, patients: set[str], out: Path) -> None:
        # Sums that are split over threads round differently from one machine to the next.
        with threadpool_limits(1):
            InputContract.fit(ingested, patients, self.predictor.contract).save(out)

    def read_contract(self, folder: Path) -> InputContract:
        return InputContract.load(folder)

    def score_checked(self, folder: Path, contract: InputContract, config: object) -> pd.DataFrame:
        """`score_ingested` with `caution`. What is no ECG has no risks, and a wrong gain throughout is refused."""
        facts = pd.read_parquet(folder / RECORDS, columns=["record_id", "patient_id", "age"])
        facts = facts.set_index("record_id")
        ages = facts["age"].to_dict()

        def score(batch: list[ScoringRecord]) -> pd.DataFrame:
            verdicts = judge(batch, [ages[record.record_id] for record in batch], contract)
            for place in self._without_calibration(batch, contract):
                if not (verdict := verdicts[place]).not_scored:
                    caution = "; ".join(filter(None, (verdict.caution, OTHER_LEADS)))
                    verdicts[place] = verdict._replace(caution=caution)
            table = pd.DataFrame(verdicts, columns=list(Verdict._fields)).astype(_VERDICT_TYPES)
            # Withheld ECGs pass through the network too: in other batches the rest would round differently.
            return self._score(batch).assign(**table)

        scores = self._by_batch(score, folder, None)
        patients = scores["record_id"].map(facts["patient_id"]).astype("str").fillna(scores["record_id"])
        refuse_wrong_gain(scores.pop("log_gain"), patients)
        scores.loc[scores["not_scored"].notna(), risk_columns(self.predictor.labels)] = np.nan
        return scores

    def explain(self, folder: Path, contract: InputContract, config: object) -> "list[Chapter]":
        """A chapter for each of the first few ECGs that have risks, and one that says what was left out."""
        # Scoring should not wait for the plotting and beat libraries.
        from wardflow.ecg.models.beat_autoencoders import BeatAutoencoders
        from wardflow.ecg.report.patient_page import left_out_section
        from wardflow.ecg.scoring.patient_morphs import explain_signal
        from wardflow.reports.page import Chapter

        scores = self.score_checked(folder, contract, config).set_index("record_id")
        reasons, scored = scores["not_scored"].dropna(), scores.index[scores["not_scored"].isna()]
        if scored.empty:
            raise DataRefused(
                f"No ECG there can be explained: {'; '.join(sorted(set(reasons))) or 'none was found'}."
            )
        records = chain.from_iterable(records_from_ingested(folder, self.predictor.contract))
        signals = ((r.record_id, r.signal) for r in records if r.signal is not None and r.record_id in scored)
        cautions, chapters = scores["caution"].dropna(), []
        with computing(SCORING):
            autoencoders = BeatAutoencoders.load(self._folder / "drvae", self.predictor)
            for name, signal in islice(signals, MAX_EXPLAINED):
                sections = explain_signal(signal, self.predictor, autoencoders, cautions.get(name))
                chapters.append(Chapter(f"ECG {name}", sections))
        if len(chapters) < len(scores):
            chapters.append(Chapter("Not shown", [left_out_section(len(chapters), len(scored), reasons)]))
        return chapters

    def _by_batch(
        self, score: Callable[[list[ScoringRecord]], pd.DataFrame], folder: Path, patients: set[str] | None
    ) -> pd.DataFrame:
        def score_shard(shard: Shard) -> list[pd.DataFrame]:
            with computing(SCORING):
                return [score(self._readable(batch)) for batch in batches(shard, self.predictor.contract)]

        tables = list(chain.from_iterable(spread(score_shard, shards_of(folder, patients))))
        return pd.concat(tables or [score([])], ignore_index=True)

    def _readable(self, batch: list[ScoringRecord]) -> list[ScoringRecord]:
        """With a reason in place of each signal that has none of the network's leads."""
        if (reads := self.predictor.reads).all():
            return batch
        return [
            ScoringRecord(record.record_id, None, NO_KNOWN_LEAD)
            if record.signal is not None and np.isnan(record.signal[reads]).all()
            else record
            for record in batch
        ]

    def _without_calibration(self, batch: list[ScoringRecord], contract: InputContract) -> list[int]:
        """The places of the ECGs whose usable leads are not those that their network was calibrated for."""
        sound = {place: record.signal for place, record in enumerate(batch) if record.signal is not None}
        if not sound:
            return []
        main, masked = self.predictor, np.array(list(map(masked_shares, sound.values())))
        present, lost = masked < 1, masked > MOSTLY_MASKED
        lacking = (lost & np.isin(LEADS, contract.leads) & main.reads).sum(axis=1) > 0
        for own, rows in main.routes(present):
            if own is not main:
                is_calibrated = set(own.uncalibrated) <= set(main.uncalibrated)
                lacking[rows] = (lost & present & main.reads)[rows].any(axis=1) | (not is_calibrated)
        return list(compress(sound, lacking))

    def _score(self, batch: list[ScoringRecord]) -> pd.DataFrame:
        risks = np.full((len(batch), len(self.predictor.labels)), np.nan)
        if sound := {n: r.signal for n, r in enumerate(batch) if r.signal is not None and not r.not_scored}:
            risks[list(sound)] = self.predictor.risks(list(sound.values()))
        return pd.DataFrame(
            {
                "record_id": pd.array([record.record_id for record in batch], dtype="str"),
                **dict(zip(risk_columns(self.predictor.labels), risks.T, strict=True)),
                "not_scored": pd.array([record.not_scored for record in batch], dtype="str"),
            }
        )


def risk_columns(labels: list[str]) -> list[str]:
    return [f"risk_{label}" for label in labels]
