"""What registration, the gate, the prediction log and erasure ask of every branch."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, cast

from wardflow.forgotten import Forgotten

if TYPE_CHECKING:
    import pandas as pd

    from wardflow.reports.page import Chapter


class BranchModel(Protocol):
    """`Model` in a branch's `model` module, made from a folder laid out as models/<branch>/."""

    def score_ingested(self, folder: Path, patients: set[str] | None = None) -> "pd.DataFrame":
        """Scores for an ingest stage's output, or `ingest_for_scoring`'s, with the model's own preprocessing."""

    def write_probe(self, folder: Path) -> None:
        """A few made-up stays or records in ingested form, which exercise the model's inputs."""

    def explain(self, folder: Path) -> "list[Chapter]":
        """What drove the scores of an ingested folder's record, or of its first few."""


class StoredData(Protocol):
    """A branch's `stored` module."""

    ID: str
    """The column of scores that names a stay or record."""

    def ingest_for_scoring(self, path: str | Path, config: Any, out: Path, forgotten: Forgotten) -> None:
        """Like the ingest stage, but needing no labels and leaving no trace outside `out`."""

    def identities(self, folder: Path) -> "pd.DataFrame":
        """`id`, `patient_id` (null if unknown) and `files` (those of this id alone) for an ingested folder.

        What could not be read is listed too.
        """

    def drop(self, folder: Path, ids: set[str]) -> None:
        """Remove every trace of these ids from an ingested folder. Untouched files keep their bytes."""

    def members(self, data: Path) -> "pd.DataFrame":
        """`patient_id`, `id` and `split` of the cohort, from a folder laid out as data/<branch>/."""


def load_branch_model(branch: str, folder: Path) -> BranchModel:
    return import_module(f"wardflow.operations.{branch}.model").Model(folder)


def stored_data(branch: str) -> StoredData:
    return cast(StoredData, import_module(f"wardflow.operations.{branch}.stored"))
