"""The ICU branch under the monitor: its inputs, CorEx factors and labels."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wardflow.core.errors import ConfigError, DataRefused
from wardflow.core.progress import progress
from wardflow.core.units import OtherUnit
from wardflow.evaluation.changed_units import CLOSE
from wardflow.evaluation.drift_observations import Signal, Signals
from wardflow.evaluation.observer import Observer, Watched
from wardflow.evaluation.results import factors_of
from wardflow.icu.config import Icu, IcuData
from wardflow.icu.data.gridding import build_grids
from wardflow.icu.data.kinds import as_numbers
from wardflow.icu.data.masking import mask
from wardflow.icu.grid import UNKNOWN_LABEL, Grid, GridSpec
from wardflow.icu.models.factor_scores import TABLES, IcuFactors
from wardflow.icu.results import IcuResults
from wardflow.icu.scoring.model import Model
from wardflow.icu.scoring.observed_inputs import Rows, icu_inputs
from wardflow.icu.scoring.own_labels import (
    ingest_with_outcomes,
    labelled_shards,
    rule_notes,
    with_trained_task,
)
from wardflow.icu.sources.catalog import format_of
from wardflow.icu.sources.dictionary import DICTIONARY
from wardflow.icu.sources.tables import NO_PREDICTION_TIME
from wardflow.icu.sources.units import conversion

_USUAL_UNITS = (
    "mg/dL", "mmol/L", "µmol/L", "g/L", "g/dL", "mg/L", "mEq/L", "ng/L", "µkat/L", "kPa", "lb", "in", "K", "d",
    "mo",
)  # fmt: skip


class IcuObserver(Observer[Icu]):
    noun = "stays"

    def __init__(self, watched: Watched[Icu, IcuResults]) -> None:
        super().__init__(watched)
        self._spec = cast(Model, watched.model).spec
        self._factors = IcuFactors(watched.folder / "corex")
        fits = watched.results["corex"]["fits"]
        self._factor_names = [
            f"{'the values of' if table == 'values' else 'the ordering of'} {factor['name']}"
            for table in TABLES
            for factor in factors_of(fits[table])
        ]

    @staticmethod
    def other_units(signal: Signal) -> Iterator[OtherUnit]:
        if entry := DICTIONARY.get(signal.name):
            yield from entry.other_units
        for unit in _USUAL_UNITS if signal.unit else ():
            way = conversion(unit, signal.unit, signal.name)
            if way and (way[1] or max(way[0], 1 / way[0]) > CLOSE):
                yield OtherUnit(unit, *way)

    def with_labels(self, path: str | Path, config: IcuData, ingested: Path, scratch: Path) -> Path:
        form = format_of(config.source)
        if not form.labels_are_separate:
            return ingested
        try:
            ingest_with_outcomes(
                path, self._with_trained_task(config), scratch / "labelled", self.watched.forgotten
            )
        except (ConfigError, DataRefused):
            return ingested  # labels have not arrived
        return scratch / "labelled"

    def labels(self, labelled: Path, config: IcuData) -> pd.DataFrame:
        """Under the task that the version was trained for, whatever params.yaml says today."""
        trained, reading = self.watched.trained, self._with_trained_task(self.watched.reading)
        form, own = format_of(config.source), format_of(trained.source)
        # Another format's labels may answer another question, as does a column that `remap` brought along.
        if not form.shares_labels_with(own) or own.outcome(reading).differences(own.outcome(trained)):
            return pd.DataFrame()
        labelling = self._with_trained_task(config).model_copy(update={"variables": trained.variables})
        return icu_labels(labelled, labelling, self._spec)

    def _with_trained_task(self, config: IcuData) -> IcuData:
        return with_trained_task(config, self.watched.trained, self._spec)

    def inputs(self, ingested: Path, labelled: Path, ids: pd.Index) -> tuple[pd.DataFrame, Signals]:
        return icu_inputs(ingested, self._spec, ids, self._score_factors)

    def scores(self, ingested: Path, members: pd.DataFrame) -> pd.DataFrame:
        """A stay that is too young to be scored is no fault, and one scored early is compared with its like."""
        scores = super().scores(ingested, members)
        scores = scores[scores["not_scored"] != NO_PREDICTION_TIME]
        last_hour = members["last_hour"].reindex(scores["stay_id"]).to_numpy()
        return scores.assign(at_hour=np.fmin(scores["hour"].to_numpy(float, na_value=np.nan), last_hour))

    def _score_factors(self, grid: Grid, rows: Rows) -> dict[str, NDArray[Any]]:
        scores = self._factors.features(grid, rows).matrix.T
        return dict(zip(self._factor_names, scores, strict=True))


def icu_labels(labelled: Path, config: IcuData, spec: GridSpec) -> pd.DataFrame:
    """`stay_id`, `hour` and `label` for each prediction time whose outcome is known."""
    try:
        notes = rule_notes(labelled, config)
    except DataRefused as error:
        # The inputs are still compared: their drift shows what was lost.
        progress(f"Warning: the export gives no labels. {error}")
        return pd.DataFrame()
    for note in notes:
        progress(f"Warning: {note}")
    found = []
    for course in labelled_shards(labelled, config):
        for grid in build_grids(mask(as_numbers(course, spec), spec), spec):
            rows = np.flatnonzero(grid.labels != UNKNOWN_LABEL)
            ids = grid.stays["stay_id"].array[grid.stay_of_row[rows]]
            found.append(pd.DataFrame({"stay_id": ids, "hour": grid.hour[rows], "label": grid.labels[rows]}))
    return pd.concat(found) if found else pd.DataFrame()
