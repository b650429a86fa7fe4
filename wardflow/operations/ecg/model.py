"""A registered ECG model, ready to score and to explain."""

from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from wardflow.ecg.scoring import ScoringRecord, Shard, batches, records_from_ingested, shards_of, write_probe
from wardflow.errors import DataRefused
from wardflow.operations.ecg.predictor import SCORING, Predictor, computing
from wardflow.parallel import spread

if TYPE_CHECKING:
    from wardflow.reports.page import Chapter

MAX_EXPLAINED = 3


class Model:
    """Loads from a folder laid out as models/ecg/."""

    def __init__(self, folder: Path) -> None:
        self._folder = Path(folder)
        self.predictor = Predictor.load(self._folder / "predictor", SCORING.device)

    def write_probe(self, folder: Path) -> None:
        write_probe(folder)

    def score_ingested(self, folder: Path, patients: set[str] | None = None) -> pd.DataFrame:
        """`record_id`, `risk_<LABEL>` and `not_scored` for each record. No labels are read.

        An ECG that cannot be read, or that the model's contract refuses, has no risks and the reason instead.
        """

        def score(shard: Shard) -> list[pd.DataFrame]:
            with computing(SCORING):
                return [self._score(batch) for batch in batches(shard, self.predictor.contract)]

        tables = list(chain.from_iterable(spread(score, shards_of(folder, patients))))
        return pd.concat(tables or [self._score([])], ignore_index=True)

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

    def explain(self, folder: Path) -> "list[Chapter]":
        """A chapter for each of the first few ECGs that can be scored, and one that says what was left out."""
        # Scoring should not wait for the plotting and beat libraries.
        from wardflow.operations.ecg.explain import explain_signal
        from wardflow.operations.ecg.explainer import Explainer
        from wardflow.reports.blocks import Section, note
        from wardflow.reports.page import Chapter

        refused: list[ScoringRecord] = []
        chapters: list[Chapter] = []
        cautions = []
        with computing(SCORING):
            explainer = Explainer.load(self._folder / "drvae", self.predictor)
            for record in chain.from_iterable(records_from_ingested(folder, self.predictor.contract)):
                if record.signal is None or record.not_scored:
                    refused.append(record._replace(signal=None))
                elif len(chapters) == MAX_EXPLAINED:
                    cautions.append(
                        f"Only the first {MAX_EXPLAINED} ECGs are shown. Name one file to see another."
                    )
                    break
                else:
                    sections = explain_signal(record.signal, self.predictor, explainer)
                    chapters.append(Chapter(f"ECG {record.record_id}", sections))
        if not chapters:
            reasons = "; ".join(sorted({str(record.not_scored) for record in refused})) or "none was found"
            raise DataRefused(f"No ECG there can be explained: {reasons}.")
        cautions += [f"{r.record_id} was not scored: {r.not_scored}." for r in refused]
        left_out = Chapter("Not shown", [Section("ECGs left out", [note(text) for text in cautions])])
        return [*chapters, left_out] if cautions else chapters


def risk_columns(labels: list[str]) -> list[str]:
    return [f"risk_{label}" for label in labels]
