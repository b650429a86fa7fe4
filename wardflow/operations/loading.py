"""A registered model, ready to score."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from wardflow.config.branch import BranchSettings
from wardflow.core.cluster import working
from wardflow.core.errors import ConfigError, DataRefused
from wardflow.core.files import digest
from wardflow.core.forgotten import Forgotten
from wardflow.core.given import Export
from wardflow.core.workspace import Workspace
from wardflow.operations.contracts import contract_folder
from wardflow.operations.reasons import Reasons, require_reasons, with_reasons
from wardflow.operations.refusals import clear_refusal, tell_refusal
from wardflow.operations.scorer import Scorer
from wardflow.registry.logged_batch import INPUTS, SCORES, BatchFacts
from wardflow.registry.looks import is_read_only, record_look
from wardflow.registry.prediction_log import PredictionLog
from wardflow.registry.registry import Registry
from wardflow.registry.version import Version

# Small enough that finding one prediction among millions reads little.
ROW_GROUP_ROWS = 2**17


class LoadedModel(Scorer):
    """A version whose files match their hashes, and which still gives the scores that it gave when it was new."""

    def __init__(self, workspace: Workspace, version: Version) -> None:
        version.verify()
        self.workspace = workspace
        super().__init__(version)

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
        return self._identified(scores, ids)

    def checked_scores(self, path: str | Path, config: BranchSettings, inputs: Path) -> pd.DataFrame:
        """Scores that are neither logged nor told. The parsed export is left in the folder `inputs`."""
        with working(self.workspace, self.workspace.params().workers):
            linked = self.ingest(path, config, inputs)
            if linked and linked.has_new_merge and linked != self.workspace.forgotten():
                linked.save(self.workspace.linked_file)
            scores = self.model.score_checked(inputs, self.contract, config).reset_index(drop=True)
        scores["outcome"] = self.version.predicts
        return scores

    def reading(self, mapping: Mapping[str, Any] | None = None) -> BranchSettings:
        """The settings that read today's exports, by the version's mapping or by this one."""
        version = self.version
        own = (
            version.settings.with_mapping(mapping)
            if mapping
            else Registry.open(self.workspace).scoring_settings(version)
        )
        return own.with_todays(self.workspace.params().branch(version.branch))

    def forgotten(self) -> Forgotten:
        return self.workspace.forgotten()

    def _contract_folder(self) -> Path:
        return contract_folder(self.workspace, self.version, self.model)

    @contextmanager
    def _looking(self, spare: Path | None) -> Iterator[Path]:
        room = TemporaryDirectory(dir=spare) if is_read_only(self.workspace) else self.workspace.scratch()
        with room as scratch:
            yield Path(scratch)
        record_look(self.workspace, "explain", self.version.name)


def load_model(workspace: str | Path, model: str) -> LoadedModel:
    place = Workspace.open(workspace)
    registry = Registry.open(place)
    version = registry.resolve(model)
    if version.name in registry.retired:
        raise ConfigError(f"{version.name} was retired, and scores no more.")
    return LoadedModel(place, version)
