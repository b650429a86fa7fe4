"""From an ingested folder to observations: scores, alerts and outcomes here, and inputs by the branch."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic

import numpy as np
import pandas as pd

from wardflow.core.branch import Results, Settings
from wardflow.core.forgotten import Forgotten
from wardflow.core.protocols import BranchModel, StoredData
from wardflow.core.splits import sample_patients
from wardflow.core.units import OtherUnit
from wardflow.evaluation.drift_observations import Entries, Kind, Observations, Signal, Signals

FACTS = {"site": "str", "last_hour": "float64", "is_open": "bool"}


@dataclass(frozen=True)
class Watched(Generic[Settings, Results]):
    """The version that is monitored."""

    model: BranchModel
    folder: Path
    """Laid out as models/<model>/."""
    results: Results
    trained: Settings
    reading: Settings
    """`trained`, with the mapping that the version has today."""
    stored: StoredData
    forgotten: Forgotten


class Observer(Generic[Settings]):
    """Sees what any branch shows through its scores. A branch's own observer adds its inputs and labels."""

    noun = "records"
    max_patients = 8000
    """More would add little power, since changes that are too small to matter are ignored anyway."""

    def __init__(self, watched: Watched[Settings, Any]) -> None:
        self.watched = watched
        self._stored = watched.stored

    @staticmethod
    def other_units(signal: Signal) -> Iterable[OtherUnit]:
        """The units in which a value might be charted instead of its own."""
        return ()

    def with_labels(self, path: str | Path, config: Settings, ingested: Path, scratch: Path) -> Path:
        """The export ingested with whatever labels it has."""
        return ingested

    def labels(self, labelled: Path, config: Settings) -> pd.DataFrame:
        """The columns that identify a row of scores, and `label` or `label_<X>` where it is known."""
        return pd.DataFrame()

    def inputs(self, ingested: Path, labelled: Path, ids: pd.Index) -> tuple[pd.DataFrame, Signals]:
        """Any of `FACTS` by id, and signals whose members are positions in `ids`."""
        return pd.DataFrame(), []

    def scores(self, ingested: Path, members: pd.DataFrame) -> pd.DataFrame:
        return self.watched.model.score_ingested(ingested)

    def observe(
        self,
        ingested: Path,
        labelled: Path,
        config: Settings,
        trained_on: set[str],
        *,
        is_reference: bool = False,
    ) -> tuple[Observations, int]:
        """A sample of the folder's patients, and how many it had. This empties the folder of the others.

        The model flatters itself on the patients that it was trained on, so their scores never count.
        """
        known = self._stored.identities(ingested).drop_duplicates("id").set_index("id")
        patient = known["patient_id"].astype("str").fillna(known.index.to_series())
        is_sampled = patient.isin(sample_patients(patient, self.max_patients))
        ids = pd.Index(known.index[is_sampled], dtype="str")
        self._drop(ingested, known.index[~is_sampled])
        labels = self.labels(labelled, config)
        facts, inputs = self.inputs(ingested, labelled, ids)
        members = members_of(patient[ids], facts).assign(trained_on=patient[ids].isin(trained_on))
        if is_reference:  # all of these could be scored, or they would not have been trained on
            self._drop(ingested, ids[members["trained_on"]])
        scores = self.scores(ingested, members)
        scores["member"] = ids.get_indexer(scores[self._stored.ID])
        scores = scores[scores["member"] >= 0]
        members["not_scored"] = scores.groupby("member")["not_scored"].first().reindex(range(len(ids))).array
        unseen = scores[~members["trained_on"].to_numpy()[scores["member"]]]
        pieces = [*inputs, _not_scored(scores, len(ids)), *_outputs(unseen, labels)]
        return Observations.gather(members.reset_index(drop=True), pieces), patient.nunique()

    def _drop(self, ingested: Path, ids: pd.Index) -> None:
        if len(ids):
            self._stored.drop(ingested, set(ids))


def members_of(patient: pd.Series, facts: pd.DataFrame) -> pd.DataFrame:
    """The members of `Observations`, still indexed by id."""
    table = facts[~facts.index.duplicated()].reindex(index=patient.index, columns=list(FACTS))
    return table.assign(is_open=table["is_open"].eq(1), patient=patient.factorize()[0]).astype(FACTS)


def _not_scored(scores: pd.DataFrame, members: int) -> tuple[Signal, Entries]:
    share = (
        scores["not_scored"].notna().groupby(scores["member"]).mean().reindex(range(members), fill_value=0)
    )
    return Signal(Kind.NOT_SCORED), Entries.of(np.arange(members), share)


def _outputs(scores: pd.DataFrame, labels: pd.DataFrame) -> Iterator[tuple[Signal, Entries]]:
    scores = scores[scores["not_scored"].isna()]
    if len(labels):
        keys = [name for name in labels if not name.startswith("label")]
        scores = scores.merge(labels.drop_duplicates(keys), how="left", on=keys)

    def entries(column: str, rows: Any = slice(None)) -> Entries:
        chosen = scores.loc[rows]
        values = chosen[column].to_numpy(np.float32, na_value=np.nan)
        hour = chosen["at_hour"].to_numpy(np.float32) if "at_hour" in chosen else 0
        return Entries.of(chosen["member"].to_numpy(), values, hour)

    for column in (name for name in scores if name == "risk" or name.startswith("risk_")):
        name, label = column.removeprefix("risk").removeprefix("_"), column.replace("risk", "label", 1)
        yield Signal(Kind.SCORE, name), entries(column)
        if label in scores:
            yield Signal(Kind.CASES, name), entries(column, scores[label] == 1)
            yield Signal(Kind.CONTROLS, name), entries(column, scores[label] == 0)
    if "alert" in scores:
        yield Signal(Kind.ALERT), entries("alert")
        if "label" in scores:
            yield Signal(Kind.SENSITIVITY), entries("alert", scores["label"] == 1)
