"""A registered rhythm model, ready to score."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from wardflow.config.rhythm import WindowGates
from wardflow.ecg.rhythm.ingested import read_records, read_strip, strip_folder, write_records, write_strip
from wardflow.ecg.rhythm.measures import measure_strip
from wardflow.ecg.rhythm.synthetic import make_rhythm
from wardflow.ecg.rhythm.windows import WINDOW_S, Strip
from wardflow.errors import DataRefused
from wardflow.files import read_json
from wardflow.operations.rhythm.detector import Detector
from wardflow.operations.rhythm.training import GATES
from wardflow.parallel import spread

if TYPE_CHECKING:
    from wardflow.reports.page import Chapter

MAX_EXPLAINED_RECORDS = 3

_TYPES = {"record_id": "str", "start_s": "int64", "risk": "float64", "alert": "bool", "not_scored": "str"}


class Model:
    """Loads from a folder laid out as models/rhythm/."""

    def __init__(self, folder: Path) -> None:
        self._folder = Path(folder) / "densities"
        self.detector = Detector.load(self._folder)
        self.gates = WindowGates(**read_json(self._folder / GATES))

    def score_ingested(self, folder: Path, patients: set[str] | None = None) -> pd.DataFrame:
        """A row for each whole window. A record that could not be read has one row, with the reason."""
        records = [r for r in read_records(folder) if patients is None or r["patient_id"] in patients]
        parts = [
            table.assign(record_id=record["record_id"]).reindex(columns=list(_TYPES)).astype(_TYPES)
            for record, table in zip(records, spread(partial(self._score, folder), records), strict=True)
        ]
        return (
            pd.concat(parts, ignore_index=True)
            if parts
            else pd.DataFrame(columns=list(_TYPES)).astype(_TYPES)
        )

    def windows(self, strip: Strip) -> pd.DataFrame:
        """Each window's measures, `risk`, `alert` and `not_scored`."""
        measured = measure_strip(strip, self.gates)
        return measured.join(self.detector.decide(measured, measured["gated"]))

    def write_probe(self, folder: Path) -> None:
        rng, records = np.random.default_rng(0), []
        for rate_hz in (250, 360):
            parts = [
                make_rhythm(code, 2 * WINDOW_S, rate_hz, rng)
                for code in ("N", "AFIB", "NOISE", "VT", "VF", "ASYS")
            ]
            name = f"probe{rate_hz}"
            records.append({"record_id": name, "patient_id": name, "folder": name, "rate_hz": rate_hz})
            write_strip(
                strip_folder(folder, records[-1]), Strip(np.concatenate(parts, dtype=np.float32), rate_hz)
            )
        write_records(folder, records)

    def explain(self, folder: Path) -> "list[Chapter]":
        from wardflow.reports.page import Chapter
        from wardflow.reports.rhythm_strip import sections

        records = read_records(folder)
        readable = [record for record in records if not record["problem"]]
        if not readable:
            raise DataRefused(
                f"Nothing can be explained: {records[0]['problem'] if records else 'no record is left'}."
            )
        summary, chapters = read_json(self._folder / "summary.json"), []
        for record in readable[:MAX_EXPLAINED_RECORDS]:
            strip = read_strip(folder, record)
            windows = self.windows(strip)
            measured = windows[windows["gated"].isna()].reindex(columns=self.detector.learned.table.index)
            windows["learned"] = self.detector.learned.extend(measured)["learned"]
            terms = self.detector.learned.contributions(measured)
            chapters.append(
                Chapter(f"Record {record['record_id']}", sections(strip, windows, terms, summary))
            )
        return chapters

    def _score(self, folder: Path, record: dict[str, Any]) -> pd.DataFrame:
        if record["problem"]:
            return pd.DataFrame({"start_s": [0], "alert": False, "not_scored": record["problem"]})
        return self.windows(read_strip(folder, record))
