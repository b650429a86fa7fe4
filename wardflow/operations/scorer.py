"""What a loaded version can do wherever it came from: read an export, and explain its scores."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from wardflow.config.branch import BranchSettings
from wardflow.core.branch import branch_named
from wardflow.core.errors import ConfigError
from wardflow.core.forgotten import Forgotten
from wardflow.core.given import Export, are_files, write_export
from wardflow.evaluation.observer import Watched
from wardflow.operations.probe import check_probe
from wardflow.operations.reasons import GivesReasons, Reasons, alerts_with_reasons, with_reasons
from wardflow.registry.version import Version


class Scorer(ABC):
    """A version that still gives the scores that it gave when it was new. The caller has verified its files."""

    def __init__(self, version: Version) -> None:
        self.version = version
        self.branch = branch_named(version.branch)
        self.model = self.branch.load(version.folder / "model")
        check_probe(self.model, version)

    @abstractmethod
    def score(self, path: Export, format: str | None = None, *, reasons: Reasons = False) -> pd.DataFrame:
        """Score a file, a folder or what is in memory."""

    @abstractmethod
    def reading(self, mapping: Mapping[str, Any] | None = None) -> BranchSettings:
        """The settings that read today's exports, by the version's mapping or by this one."""

    @abstractmethod
    def forgotten(self) -> Forgotten:
        """The patients who are left out of whatever is read."""

    @abstractmethod
    def _contract_folder(self) -> Path: ...

    @abstractmethod
    def _looking(self, spare: Path | None) -> AbstractContextManager[Path]:
        """A private folder in which to explain a patient's scores."""

    @cached_property
    def contract(self) -> Any:
        """What the version's inputs looked like in training."""
        return self.model.read_contract(self._contract_folder())

    def watched(self) -> Watched[Any, Any]:
        """The version, as a branch's observer and assessor take it."""
        version, stored, forgotten = self.version, self.branch.stored(), self.forgotten()
        folder = version.folder / "model"
        return Watched(
            self.model, folder, version.results(), version.settings, self.reading(), stored, forgotten
        )

    def explain(self, path: Export, format: str | None = None, *, spare: Path | None = None) -> str:
        """A self-contained page on what drove the scores of one stay or record. It shows the patient's data.

        A workspace records the look. A read-only one, or a model from a file, takes no record, and the work is
        then done in a private folder under `spare`, or else under TMPDIR.
        """
        return self.explain_with_reasons(path, format, False, spare)[0]

    def explain_with_reasons(
        self, path: Export, format: str | None, reasons: Reasons, spare: Path | None
    ) -> tuple[str, list[dict[str, Any]]]:
        """The page of `explain`, and the alerts with their reasons."""
        from wardflow.operations.pages.version import outcome_line, synthetic_note
        from wardflow.reports.blocks import note
        from wardflow.reports.page import render_page

        with self._looking(spare) as scratch:
            path, config = self._export(path, format, scratch)
            self.ingest(path, config, inputs := scratch / "inputs")
            chapters, alerts = self.model.explain(inputs, self.contract, config), []
            if reasons and isinstance(self.model, GivesReasons):
                scores = self.model.score_checked(inputs, self.contract, config)
                alerts = alerts_with_reasons(with_reasons(scores, self.model, inputs, config, reasons))
        lead = [outcome_line(self.version.name, self.version.predicts)]
        lead += [note("This page holds patient data. It explains the model, not the patient's illness.")]
        lead += [synthetic_note([self.version.name])] if self.version.synthetic else []
        return render_page(f"What {self.version.name} saw", chapters, lead), alerts

    def ingest(self, path: str | Path, config: BranchSettings, out: Path) -> Forgotten | None:
        """Read an export as scoring does. Patients who were forgotten are left out."""
        out.mkdir(parents=True)
        source = path if "://" in str(path) else Path(path).expanduser()
        return self.branch.stored().ingest_for_scoring(source, config, out, self.forgotten(), self.contract)

    def config(
        self, path: str | Path, format: str | None = None, mapping: Mapping[str, Any] | None = None
    ) -> BranchSettings:
        """How to read this export. For another format than the version's, that is drafted from the export."""
        own = self.reading(mapping)
        if format is None or format.lower() == own.source.format:
            return own
        return self.branch.in_format(own, format.lower(), str(path))

    def _export(self, given: Export, format: str | None, scratch: Path) -> tuple[str | Path, BranchSettings]:
        """Where the export lies, and how to read it. One that is in memory is first laid out in `scratch`."""
        if not isinstance(given, Mapping):
            return given, self.config(given, format)
        own = self.reading()
        is_own = format is None or format.lower() == own.source.format
        if not is_own and not are_files(given):
            raise ConfigError("Tables and arrays are read by the version's own mapping, so give no format.")
        path = write_export(given, self.model, own, scratch / "given")
        return path, own if is_own else self.config(path, format)

    def _identified(self, scores: pd.DataFrame, prediction_ids: Any) -> pd.DataFrame:
        # The columns up to these keep their places, for programs that read a CSV file by position.
        place = list(scores).index("not_scored") + 1
        scores.insert(place, "prediction_id", pd.array(prediction_ids, "str"))
        scores.insert(place + 1, "model_version", self.version.name)
        return scores
