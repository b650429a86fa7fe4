"""The rhythm branch under `wardflow evaluate`: an archive's labelled windows, and the figures by rhythm."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from wardflow.core.errors import ConfigError
from wardflow.core.manifest import Source
from wardflow.core.store import Store
from wardflow.evaluation.alarms import budget_threshold
from wardflow.evaluation.assessor import Assessor, Export, Labelled
from wardflow.evaluation.paired import Comparator
from wardflow.rhythm.config import Rhythm
from wardflow.rhythm.data.validate import read_windows
from wardflow.rhythm.models.evaluation import figures_by_group
from wardflow.rhythm.outcomes.labels import label_windows
from wardflow.rhythm.results import GroupedFigures
from wardflow.rhythm.sources.ingest import ingest
from wardflow.rhythm.sources.strips import RECORDS

if TYPE_CHECKING:
    from markupsafe import Markup

    from wardflow.reports.blocks import Section


class RhythmAssessor(Assessor[Rhythm]):
    burden_unit = "per 100 windows"

    def label(self, export: Export[Rhythm], scratch: Path) -> Labelled:
        config, folder, out = self.reading(export), Path(export.path), scratch / "labelled"
        if not folder.is_dir():
            raise ConfigError("Name the archive's folder, which holds the records and their annotations.")
        out.mkdir()
        store, forgotten = Store(scratch / "store"), self.watched.forgotten
        ingest(Source.scan(folder).without(forgotten), config.source, out, store, forgotten)
        records, windows = read_windows(out, Store(scratch / "windows"), config.windows)
        left_out = records.set_index("record_id")["problem"].dropna()
        return Labelled(label_windows(windows, config.labels.rapid_bpm), left_out, out)

    def marks(self, ingested: Path) -> pd.Series:
        return pd.read_parquet(ingested / RECORDS).set_index("record_id")["content"]

    def figures(self, rows: pd.DataFrame, others: Sequence[Comparator], seed: int) -> GroupedFigures:
        return figures_by_group(rows, self.watched.results["evaluate"]["threshold"])

    def thresholds(self, rows: pd.DataFrame) -> Mapping[str, float]:
        specificity = self.watched.results["evaluate"]["headline"].get("cv_specificity")
        if specificity is None:
            return {}
        others = rows.loc[rows["label"] == 0, "risk"].to_numpy()
        threshold = budget_threshold(others, lambda alert: float(alert.mean()), 1 - specificity)
        return {"for the specificity that it had in cross-validation": threshold}

    def answer(self, figures: GroupedFigures) -> "Sequence[Markup]":
        from wardflow.rhythm.report.overview import answer

        return answer(figures["protocols"][0])

    def sections(self, figures: GroupedFigures) -> "Sequence[Section]":
        from wardflow.reports.blocks import Section, note
        from wardflow.rhythm.report.sections import CAUTION, alarm_sections, group_tables

        groups = group_tables(figures["protocols"], figures["rhythms"], figures["databases"])
        alarms = alarm_sections([*figures["protocols"], *figures["databases"]])
        return [*alarms, Section("Sensitivity and specificity", [note(CAUTION), *groups])]
