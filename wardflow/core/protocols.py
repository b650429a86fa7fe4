"""What a `Branch` hands to shared code: a trained model, its stored data, and what it keeps between runs."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from wardflow.core.forgotten import Forgotten

if TYPE_CHECKING:
    import pandas as pd

    from wardflow.reports.page import Chapter


class BranchModel(Protocol):
    """A trained model, loaded from a folder laid out as models/<model>/."""

    def score_ingested(self, folder: Path, patients: set[str] | None = None) -> "pd.DataFrame":
        """The model's bare answers for an ingested folder, whatever its inputs look like.

        They never change for a stored version, and serve the probe, the gate, the monitor and replays.
        """

    def write_contract(self, ingested: Path, patients: set[str], out: Path) -> None:
        """Describe the inputs of these training patients in the folder `out`. It holds aggregates only."""

    def read_contract(self, folder: Path) -> Any:
        """What `write_contract` wrote, in the form that the methods below take."""

    def score_checked(self, folder: Path, contract: Any, config: Any) -> "pd.DataFrame":
        """The scores that are given out: `score_ingested`'s, held against the contract.

        A risk is the bare one, or is withheld with a reason in `not_scored`. `caution` says why one deserves
        less trust. A broken export raises DataRefused. `config` is the section that the folder was read with.
        """

    def write_probe(self, folder: Path) -> None:
        """A few made-up stays or records in ingested form, which exercise the model's inputs."""

    def explain(self, folder: Path, contract: Any, config: Any) -> "list[Chapter]":
        """What drove the checked scores of an ingested folder's record, or of its first few."""


class StoredData(Protocol):
    """How a branch reads new data for scoring, and finds and removes patients in what it has stored."""

    ID: str
    """The column of scores that names a stay or record."""

    def ingest_for_scoring(
        self, path: str | Path, config: Any, out: Path, forgotten: Forgotten, contract: Any = None
    ) -> Forgotten | None:
        """Like the ingest stage, but needing no labels and leaving no trace outside `out`.

        Where an export can link more ids to the forgotten, it returns them with those.
        """

    def reach(self, folder: Path) -> "pd.Series":
        """By id, and perhaps by `site`, a number that grows as the data of a stay or record go on in time."""

    def identities(self, folder: Path) -> "pd.DataFrame":
        """`id`, `patient_id` (null if unknown) and `files` (those of this id alone) for an ingested folder.

        What could not be read is listed too.
        """

    def drop(self, folder: Path, ids: set[str]) -> None:
        """Remove every trace of these ids from an ingested folder. Untouched files keep their bytes."""

    def members(self, data: Path) -> "pd.DataFrame":
        """`patient_id`, `id` and `split` of the cohort, from the folder of a model's data stages.

        Stays also have `label`, `onset_hour` and `end_hour`.
        """

    def labelled(self, folder: Path) -> "pd.DataFrame":
        """A row for each stay or record that a model's step `labels` kept, with its `label` if it has just one."""


class Kept:
    """Patient data that a branch carries from one run to the next, as `forget` sees them. By default, none."""

    def follow(self, forgotten: Forgotten) -> tuple[Forgotten, Iterable[str]]:
        """The forgotten with the stays and ids that these data link to them, and the ids that were merged."""
        return forgotten, ()

    def without(self, forgotten: Forgotten, scratch: Path) -> dict[Path, Path]:
        """For each kept file that holds any of them, a draft in `scratch` that does not."""
        return {}

    def leftovers(self) -> Iterable[Path]:
        """Files that a killed run left, and that nothing needs."""
        return ()
