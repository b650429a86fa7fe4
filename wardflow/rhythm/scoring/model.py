"""A registered rhythm model, ready to score."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from wardflow.core.errors import DataRefused
from wardflow.core.files import read_json
from wardflow.core.parallel import spread
from wardflow.core.summary import read_summary
from wardflow.rhythm.config import WindowGates
from wardflow.rhythm.data.measures import barred, measure_strip
from wardflow.rhythm.data.windows import WINDOW_S, Strip
from wardflow.rhythm.models.detector import Detector
from wardflow.rhythm.models.training import GATES
from wardflow.rhythm.results import DensitiesSummary
from wardflow.rhythm.scoring.cautions import AFTER_ALERT, LOOKS_SHOCKABLE, REPAIRED, cautions
from wardflow.rhythm.sources.strips import read_records, read_strip, strip_folder, write_records, write_strip
from wardflow.rhythm.synthetic import make_rhythm
from wardflow.waveforms.arrays import write_signals

if TYPE_CHECKING:
    from wardflow.reports.page import Chapter

MAX_EXPLAINED_RECORDS = 3

_TYPES = {"record_id": "str", "start_s": "int64", "risk": "float64", "alert": "bool", "not_scored": "str"}


class Model:
    """Loads from a folder laid out as models/rhythm/."""

    def __init__(self, folder: Path) -> None:
        self._folder = Path(folder) / "densities"
        self.detector = Detector.load(self._folder)
        # A version of release 0.1.0 has neither setting: it repairs nothing, and takes held values as signal.
        self.gates = WindowGates(**{"max_lost": 0, "max_held_s": None} | read_json(self._folder / GATES))

    def score_ingested(self, folder: Path, patients: set[str] | None = None) -> pd.DataFrame:
        """A row for each whole window. A record that could not be read has one row, with the reason."""
        records = [r for r in read_records(folder) if patients is None or r["patient_id"] in patients]
        return _table(folder, records, self.windows, _TYPES)

    def write_contract(self, ingested: Path, patients: set[str], out: Path) -> None:
        """There is nothing to add: the detector holds its gates, and how far its training windows reach."""

    def read_contract(self, folder: Path) -> None:
        return None

    def score_checked(self, folder: Path, contract: None, config: object) -> pd.DataFrame:
        """`score_ingested` with `caution`."""
        return _table(folder, read_records(folder), self.checked_windows, _TYPES | {"caution": "str"})

    def windows(self, strip: Strip, *, gated_too: bool = False) -> pd.DataFrame:
        """Each window's measures, `risk`, `alert` and `not_scored`."""
        measured = measure_strip(strip, self.gates, gated_too=gated_too)
        return measured.join(self.detector.decide(measured, barred(measured)))

    def checked_windows(self, strip: Strip) -> pd.DataFrame:
        windows = self.windows(strip, gated_too=True)
        return windows.assign(caution=cautions(windows, self.detector))

    def write_given(self, given: Mapping[str, Any], config: Any, folder: Path) -> None:
        table = write_signals(given, folder)
        table["patient_id"] = table["patient_id"].fillna(table["record_id"])
        table.to_csv(folder / "patients.csv", index=False, encoding=config.source.encoding)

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

    def explain(self, folder: Path, contract: None, config: object) -> "list[Chapter]":
        """A chapter for each of the few records that most need a look, after one that says what was left out."""
        from wardflow.reports.page import Chapter
        from wardflow.rhythm.report.strip import choice_section, sections

        records = read_records(folder)
        readable = [record for record in records if not record["problem"]]
        if not readable:
            raise DataRefused(
                f"Nothing can be explained: {records[0]['problem'] if records else 'no record is left'}."
            )
        summary, chapters = read_summary(self._folder, DensitiesSummary), []
        if len(records) > 1:
            counts = _by_urgency(self.score_checked(folder, contract, config))
            places = {name: place for place, name in enumerate(counts.index)}
            readable.sort(key=lambda record: places.get(record["record_id"], len(places)))
            shown = [record["record_id"] for record in readable[:MAX_EXPLAINED_RECORDS]]
            if len(shown) < len(records):
                problems = {r["record_id"]: r["problem"] for r in records if r["problem"]}
                left_out = counts.drop(shown, errors="ignore")
                chapters.append(
                    Chapter("Not shown", [choice_section(len(shown), len(records), left_out, problems)])
                )
        for record in readable[:MAX_EXPLAINED_RECORDS]:
            strip = read_strip(folder, record)
            windows = self.checked_windows(strip)
            windows["learned"] = self.detector.learned.extend(windows[barred(windows).isna()])["learned"]
            terms = self.detector.learned.contributions(windows)
            chapters.append(
                Chapter(f"Record {record['record_id']}", sections(strip, windows, terms, summary))
            )
        return chapters


def _by_urgency(scores: pd.DataFrame) -> pd.DataFrame:
    """By record, its windows of each kind that needs a look. Those that cannot alert come first."""
    kinds = {
        "shockable": scores["caution"] == LOOKS_SHOCKABLE,
        "spoilt": scores["caution"] == AFTER_ALERT,
        "alert": scores["alert"],
        "repaired": scores["caution"] == REPAIRED,
    }
    counts = pd.DataFrame(kinds).groupby(scores["record_id"], sort=False).sum()
    return counts.sort_values(list(kinds), ascending=False, kind="stable")


def _table(
    folder: Path,
    records: list[dict[str, Any]],
    windows: Callable[[Strip], pd.DataFrame],
    types: dict[str, str],
) -> pd.DataFrame:
    def score(record: dict[str, Any]) -> pd.DataFrame:
        unread = {"start_s": [0], "alert": False, "not_scored": record["problem"]}
        table = pd.DataFrame(unread) if record["problem"] else windows(read_strip(folder, record))
        return table.assign(record_id=record["record_id"]).reindex(columns=list(types)).astype(types)

    parts = list(spread(score, records)) or [pd.DataFrame(columns=list(types)).astype(types)]
    return pd.concat(parts, ignore_index=True)
