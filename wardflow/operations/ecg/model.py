"""A registered ECG model, ready to score."""

from pathlib import Path

import numpy as np
import pandas as pd

from wardflow.ecg.scoring import records_from_ingested, write_probe
from wardflow.operations.ecg.predictor import SCORING, Predictor, computing


class Model:
    """Loads from a folder laid out as models/ecg/."""

    def __init__(self, folder: Path) -> None:
        self.predictor = Predictor.load(Path(folder) / "predictor", SCORING.device)

    def write_probe(self, folder: Path) -> None:
        write_probe(folder)

    def score_ingested(self, folder: Path, patients: set[str] | None = None) -> pd.DataFrame:
        """`record_id`, `risk_<LABEL>` and `not_scored` for each record. No labels are read.

        An ECG that cannot be read, or that the model's contract refuses, has no risks and the reason instead.
        """
        ids, reasons, risks = [], [], []
        nothing = np.full(len(self.predictor.labels), np.nan)
        with computing(SCORING):
            for batch in records_from_ingested(folder, self.predictor.contract, patients):
                for record_id, signal, reason in batch:
                    ids.append(record_id)
                    reasons.append(reason)
                    risks.append(nothing if signal is None or reason else self.predictor.risks([signal])[0])
        table = pd.DataFrame(
            np.reshape(risks, (len(ids), len(nothing))), columns=risk_columns(self.predictor.labels)
        )
        table.insert(0, "record_id", pd.array(ids, dtype="str"))
        return table.assign(not_scored=pd.array(reasons, dtype="str"))


def risk_columns(labels: list[str]) -> list[str]:
    return [f"risk_{label}" for label in labels]
