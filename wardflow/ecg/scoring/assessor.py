"""The ECG branch under `wardflow evaluate`: an archive's labels, and the figures for each."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

import pandas as pd

from wardflow.core.errors import ConfigError, DataRefused
from wardflow.core.manifest import Source
from wardflow.core.store import Store
from wardflow.ecg.config import Ecg
from wardflow.ecg.models.figures import label_figures
from wardflow.ecg.outcomes.cohort import COPY, UNLABELLED, label_matrix
from wardflow.ecg.outcomes.labelling import label_ingested
from wardflow.ecg.results import EcgEvaluation, EcgResults
from wardflow.ecg.scoring.model import Model
from wardflow.ecg.sources.ingest import RECORDS, ingest
from wardflow.evaluation.assessor import Assessor, Export, Labelled
from wardflow.evaluation.paired import Comparator

if TYPE_CHECKING:
    from markupsafe import Markup

    from wardflow.reports.blocks import Section


class EcgAssessor(Assessor[Ecg]):
    noun = "ECGs"
    burden_unit = "per 100 ECGs"
    has_alerts = False

    @property
    def _names(self) -> list[str]:
        return cast(Model, self.watched.model).predictor.labels

    def label(self, export: Export[Ecg], scratch: Path) -> Labelled:
        config, folder, out = self.reading(export), Path(export.path), scratch / "labelled"
        if not folder.is_dir():
            raise ConfigError("Name the archive's folder, which holds the ECGs and their table of labels.")
        # Which columns hold the labels is the site's to say. Their names must be the version's.
        where = (export.stated if export.is_elsewhere else config).labels
        own_set = (config if self.watched.trained.source.format == "ptb-xl" else export.stated).labels.set
        # A few weeks' ECGs may be too few to show that a column holds labels.
        stated = {
            "columns": where.columns,
            "text_columns": where.columns,
            "set": own_set,
            "published_folds": False,
        }
        labels, source, forgotten = (
            config.labels.model_copy(update=stated),
            config.source,
            self.watched.forgotten,
        )
        files = Source.scan(folder).without(forgotten)
        ingest(files, source.format, labels, out, Store(scratch / "store"), forgotten, source.encoding)
        records = label_ingested(out, labels, source.format).set_index("record_id")
        unknown = records["unlabelled"].astype("str").fillna(UNLABELLED).where(records["labels"].isna())
        why = records["problem"].astype("str").fillna(unknown)
        why.loc[why.isna() & records["content"].where(why.isna()).duplicated()] = COPY
        known = records[why.isna()].reset_index()
        matrix = pd.DataFrame(label_matrix(known["labels"].tolist(), self._names), columns=self._names)
        absent = ", ".join(matrix.columns[~matrix.any()])
        if len(known) and not matrix.any(axis=None):
            raise DataRefused(
                f"No ECG there has any of the version's labels ({absent}). Its table must use the same names."
            )
        rows = known[["record_id", "patient_id", "age", "sex", "site"]].join(
            matrix.astype(int).add_prefix("label_")
        )
        notes = [f"No ECG here has these labels, which the means leave out: {absent}."] * bool(absent)
        return Labelled(rows, why.dropna(), out, notes)

    def marks(self, ingested: Path) -> pd.Series:
        return pd.read_parquet(ingested / RECORDS).set_index("record_id")["content"]

    def figures(self, rows: pd.DataFrame, others: Sequence[Comparator], seed: int) -> EcgEvaluation:
        return label_figures(rows, self._names, seed)

    def answer(self, figures: EcgEvaluation) -> "Sequence[Markup]":
        from wardflow.ecg.report.overview import answer

        return answer(figures, self.watched.trained.source.format)

    def sections(self, figures: EcgEvaluation) -> "Sequence[Section]":
        from wardflow.ecg.report.sections import results_section

        return [results_section(cast(EcgResults, {**self.watched.results, "evaluate": figures}))]
