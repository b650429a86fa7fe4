"""A registered model, ready to score."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from wardflow.config.branch import BranchSettings
from wardflow.core.branch import branch_named
from wardflow.core.cluster import working
from wardflow.core.errors import ConfigError, DataRefused
from wardflow.core.files import digest
from wardflow.core.forgotten import Forgotten
from wardflow.core.given import Export, are_files, write_export
from wardflow.core.workspace import Workspace
from wardflow.evaluation.observer import Watched
from wardflow.operations.contracts import contract_folder
from wardflow.operations.probe import check_probe
from wardflow.operations.reasons import (
    GivesReasons,
    Reasons,
    alerts_with_reasons,
    require_reasons,
    with_reasons,
)
from wardflow.operations.refusals import clear_refusal, tell_refusal
from wardflow.registry.logged_batch import INPUTS, SCORES, BatchFacts
from wardflow.registry.looks import is_read_only, record_look
from wardflow.registry.prediction_log import PredictionLog
from wardflow.registry.registry import Registry
from wardflow.registry.version import Version

# Small enough that finding one prediction among millions reads little.
ROW_GROUP_ROWS = 2**17


class LoadedModel:
    """A version whose files match their hashes, and which still gives the scores that it gave when it was new."""

    def __init__(self, workspace: Workspace, version: Version) -> None:
        version.verify()
        self.workspace = workspace
        self.version = version
        self.branch = branch_named(version.branch)
        self.model = self.branch.load(version.folder / "model")
        check_probe(self.model, version)

    @cached_property
    def contract(self) -> Any:
        """What the version's inputs looked like in training."""
        return self.model.read_contract(contract_folder(self.workspace, self.version, self.model))

    def watched(self) -> Watched[Any, Any]:
        """The version, as a branch's observer and assessor take it."""
        version, stored, forgotten = self.version, self.branch.stored(), self.workspace.forgotten()
        folder = version.folder / "model"
        return Watched(
            self.model, folder, version.results(), version.settings, self.reading(), stored, forgotten
        )

    def score(self, path: Export, format: str | None = None, *, reasons: Reasons = False) -> pd.DataFrame:
        """Score a file or folder, and log the scores with their inputs. Equal inputs get the same ids.

        In place of a path it takes a dict: of data frames or Arrow tables by the mapping's table names, of
        `Signal`s by record id, or of files' bytes by their names.
        No labels are needed; what cannot be scored says why in `not_scored`. `format` defaults to the version's.
        `reasons` adds that column for every alert, or with "newest" for each stay's newest.
        A broken export raises DataRefused, and the operator is told.
        """
        try:
            scores = self.score_quietly(path, format, reasons=reasons)
        except DataRefused as refusal:
            tell_refusal(self.workspace, self.version, refusal)
            raise
        clear_refusal(self.workspace, self.version.model)
        return scores

    def score_quietly(
        self, path: Export, format: str | None = None, *, reasons: Reasons = False
    ) -> pd.DataFrame:
        """`score`, for a flow or a server, which tells of its own failures."""
        require_reasons(self.model, reasons)
        with self.workspace.scratch() as scratch:
            path, config = self._export(path, format, scratch)
            draft = scratch / "batch"
            scores = self.checked_scores(path, config, draft / INPUTS)
            rows = pa.array(np.arange(len(scores)))
            table = pa.Table.from_pandas(scores, preserve_index=False, nthreads=1).append_column("row", rows)
            pq.write_table(table, draft / SCORES, compression="zstd", row_group_size=ROW_GROUP_ROWS)
            # Reasons are not logged, so a prediction has the same id with and without them.
            scores = with_reasons(scores, self.model, draft / INPUTS, config, reasons)
            facts: BatchFacts = {
                "model": self.version.name,
                "model_sha256": self.version.sha256,
                "mapping_sha256": digest(config.mapping()),
                "rows": len(scores),
            }
            entries = len(Registry.open(self.workspace).history)
            batch = PredictionLog(self.workspace).append(draft, facts, entries)
        ids = pc.binary_join_element_wise(batch, rows.cast(pa.string()), "-")
        # The columns up to these keep their places, for programs that read a CSV file by position.
        place = list(scores).index("not_scored") + 1
        scores.insert(place, "prediction_id", pd.array(ids, "str"))
        scores.insert(place + 1, "model_version", self.version.name)
        return scores

    def checked_scores(self, path: str | Path, config: BranchSettings, inputs: Path) -> pd.DataFrame:
        """Scores that are neither logged nor told. The parsed export is left in the folder `inputs`."""
        with working(self.workspace, self.workspace.params().workers):
            linked = self.ingest(path, config, inputs)
            if linked and linked.has_new_merge and linked != self.workspace.forgotten():
                linked.save(self.workspace.linked_file)
            scores = self.model.score_checked(inputs, self.contract, config).reset_index(drop=True)
        scores["outcome"] = self.version.predicts
        return scores

    def explain(self, path: Export, format: str | None = None, *, spare: Path | None = None) -> str:
        """A self-contained page on what drove the scores of one stay or record. It shows the patient's data.

        The look is recorded. A read-only workspace takes no record, and the work is then done in a private
        folder under `spare`, or else under TMPDIR.
        """
        return self.explain_with_reasons(path, format, False, spare)[0]

    def explain_with_reasons(
        self, path: Export, format: str | None, reasons: Reasons, spare: Path | None
    ) -> tuple[str, list[dict[str, Any]]]:
        """The page of `explain`, and the alerts with their reasons."""
        from wardflow.operations.pages.version import outcome_line, synthetic_note
        from wardflow.reports.blocks import note
        from wardflow.reports.page import render_page

        room = TemporaryDirectory(dir=spare) if is_read_only(self.workspace) else self.workspace.scratch()
        with room as scratch:
            path, config = self._export(path, format, Path(scratch))
            self.ingest(path, config, inputs := Path(scratch, INPUTS))
            chapters, alerts = self.model.explain(inputs, self.contract, config), []
            if reasons and isinstance(self.model, GivesReasons):
                scores = self.model.score_checked(inputs, self.contract, config)
                alerts = alerts_with_reasons(with_reasons(scores, self.model, inputs, config, reasons))
        record_look(self.workspace, "explain", self.version.name)
        lead = [outcome_line(self.version.name, self.version.predicts)]
        lead += [note("This page holds patient data. It explains the model, not the patient's illness.")]
        lead += [synthetic_note([self.version.name])] if self.version.synthetic else []
        return render_page(f"What {self.version.name} saw", chapters, lead), alerts

    def ingest(self, path: str | Path, config: BranchSettings, out: Path) -> Forgotten | None:
        """Read an export as scoring does. Patients who were forgotten are left out."""
        out.mkdir(parents=True)
        source = path if "://" in str(path) else Path(path).expanduser()
        stored, forgotten = self.branch.stored(), self.workspace.forgotten()
        return stored.ingest_for_scoring(source, config, out, forgotten, self.contract)

    def reading(self, mapping: Mapping[str, Any] | None = None) -> BranchSettings:
        """The settings that read today's exports, by the version's mapping or by this one."""
        version = self.version
        own = (
            version.settings.with_mapping(mapping)
            if mapping
            else Registry.open(self.workspace).scoring_settings(version)
        )
        return own.with_todays(self.workspace.params().branch(version.branch))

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


def load_model(workspace: str | Path, model: str) -> LoadedModel:
    place = Workspace.open(workspace)
    registry = Registry.open(place)
    version = registry.resolve(model)
    if version.name in registry.retired:
        raise ConfigError(f"{version.name} was retired, and scores no more.")
    return LoadedModel(place, version)
