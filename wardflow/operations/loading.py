"""A registered model, ready to score."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from wardflow.cluster import working
from wardflow.config.document import parse_params
from wardflow.errors import ConfigError
from wardflow.files import digest, hash_tree
from wardflow.operations.branches import load_branch_model, stored_data
from wardflow.operations.probe import check_probe
from wardflow.registry.prediction_log import INPUTS, SCORES, PredictionLog
from wardflow.registry.registry import Registry
from wardflow.registry.version import Version
from wardflow.workspace import Workspace

# Small enough that finding one prediction among millions reads little.
ROW_GROUP_ROWS = 2**17


class LoadedModel:
    """A version whose files match their hashes, and which still gives the scores that it gave when it was new."""

    def __init__(self, workspace: Workspace, version: Version) -> None:
        version.verify()
        self.workspace = workspace
        self.version = version
        self.model = load_branch_model(version.branch, version.folder / "model")
        check_probe(self.model, version)

    def score(self, path: str | Path, format: str | None = None) -> pd.DataFrame:
        """Score a file or folder, and log the scores with their inputs. Equal inputs are logged once.

        No labels are needed; what cannot be scored says why in `not_scored`. `format` defaults to that of
        the workspace's own source.
        """
        config = self.config(path, format)
        mapping = digest(config.source.model_dump(mode="json", exclude={"path"}))
        with self.workspace.scratch() as scratch, working(self.workspace, self.workspace.params().workers):
            draft = scratch / "batch"
            self.ingest(path, config, draft / INPUTS)
            scores = self.model.score_ingested(draft / INPUTS).reset_index(drop=True)
            rows = pa.array(np.arange(len(scores)))
            table = pa.Table.from_pandas(scores, preserve_index=False, nthreads=1).append_column("row", rows)
            pq.write_table(table, draft / SCORES, compression="zstd", row_group_size=ROW_GROUP_ROWS)
            files = hash_tree(draft)
            inputs = {
                name.removeprefix(f"{INPUTS}/"): value for name, value in files.items() if name != SCORES
            }
            facts = {
                "model": self.version.name,
                "model_sha256": self.version.sha256,
                "mapping_sha256": mapping,
                "input_sha256": digest(inputs),
                "rows": len(scores),
            }
            batch = digest(facts)[:16]
            # How long the history was tells an auditor what had been approved by then.
            entries = len(Registry.open(self.workspace).history)
            PredictionLog(self.workspace).append(draft, batch, {**facts, "history_entries": entries}, files)
        scores["prediction_id"] = pd.array(
            pc.binary_join_element_wise(batch, rows.cast(pa.string()), "-"), "str"
        )
        scores["model_version"] = self.version.name
        return scores

    def explain(self, path: str | Path, format: str | None = None) -> str:
        """A self-contained page on what drove the scores of one stay or record. It shows the patient's data."""
        from wardflow.reports.blocks import note
        from wardflow.reports.model import synthetic_note
        from wardflow.reports.page import render_page

        with self.workspace.scratch() as scratch:
            self.ingest(path, self.config(path, format), scratch / INPUTS)
            chapters = self.model.explain(scratch / INPUTS)
        lead = [note("This page holds patient data. It explains the model, not the patient's illness.")]
        lead += [synthetic_note([self.version.name])] if self.version.synthetic else []
        return render_page(f"What {self.version.name} saw", chapters, lead)

    def ingest(self, path: str | Path, config: Any, out: Path) -> None:
        """Read an export as scoring does. Patients who were forgotten are left out."""
        out.mkdir(parents=True)
        source = path if "://" in str(path) else Path(path).expanduser()
        stored_data(self.version.branch).ingest_for_scoring(source, config, out, self.workspace.forgotten())

    def config(self, path: str | Path, format: str | None = None) -> Any:
        """The branch's current section, which says how to read. Features come from the version."""
        branch = self.version.branch
        section = self.workspace.params().branch(branch)
        if format is None or format.lower() == section.source.format:
            return section
        if branch == "icu":
            from wardflow.icu.draft import for_format

            other = for_format(section, format.lower(), str(path))
            return section.model_copy(update={"source": other.source, "variables": other.variables})
        plain = section.model_dump(mode="json")
        plain["source"]["format"] = format.lower()
        return parse_params({branch: plain}).branch(branch)


def load_model(workspace: str | Path, model: str) -> LoadedModel:
    place = Workspace.open(workspace)
    registry = Registry.open(place)
    version = registry.resolve(model)
    if version.name in registry.retired:
        raise ConfigError(f"{version.name} was retired, and scores no more.")
    return LoadedModel(place, version)
