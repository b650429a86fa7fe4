"""Small charts, ingested and then labelled or derived in this process."""

import numpy as np
import pandas as pd

from tests.icu.hospital import NO_FLOORS, Hospital, at, save
from wardflow.icu.config import IcuData
from wardflow.icu.data.gridding import build_grid
from wardflow.icu.data.kinds import as_numbers
from wardflow.icu.data.masking import mask
from wardflow.icu.data.spec import book_for, grid_spec, source_columns
from wardflow.icu.grid import GridSpec, TaskSpec
from wardflow.icu.outcomes.surroundings import Surroundings
from wardflow.icu.sources.catalog import format_of
from wardflow.icu.sources.tables import read_tables

_EVENTS = {
    "stay": "stay_id",
    "time": "time",
    "code": "code",
    "value": "value",
    "available": "stored",
    "end": "until",
}
_STAYS = {
    "stay": "stay_id",
    "patient": "patient_id",
    "start": "intime",
    "end": "outtime",
    "death": "deathtime",
}


def row(hour, code, value=None, stored=None, until=None):
    return {"time": at(hour), "code": code, "value": value, "stored": at(stored), "until": at(until)}


def series(code, values, first_hour=1, step_hours=1):
    return [row(first_hour + number * step_hours, code, value) for number, value in enumerate(values)]


def hospital(folder, charts, spans=None, **sections):
    """`charts` has each stay's rows. A stay lasts from hour 0 to 48, unless `spans` gives it other columns."""
    usual = {"intime": at(0), "outtime": at(48), "deathtime": None}
    stays = [{"stay_id": name, "patient_id": name, **usual, **(spans or {}).get(name, {})} for name in charts]
    events = [{"stay_id": name, **event} for name, rows in charts.items() for event in rows]
    export = save(folder / "export", stays=stays, events=events)
    tables = {
        "stays": {"holds": "stays", "name": "stays*", "columns": _STAYS},
        "events": {"name": "events*", "columns": _EVENTS},
    }
    study = Hospital(folder / "study", export)
    study.section = {"source": {"format": "table", "path": str(export), "tables": tables}} | {
        "contract": NO_FLOORS
    }
    return study.set(**sections)


class Charts:
    def __init__(self, folder, charts, spans=None, **sections):
        self.study = hospital(folder, charts, spans, **sections).run("ingest")
        [(_, self.shard)] = read_tables(self.study.out("ingest"))

    def config(self, **sections):
        return IcuData.model_validate(self.study.section | sections)

    def verdicts(self, **task):
        """Each stay's onset in hours, or why it is left out. Stays without the outcome are not listed."""
        config = self.config(task=task)
        grid_spec(config)
        around = Surroundings.read(self.study.out("ingest"), config.task, book_for(config))
        outcomes = format_of(config.source).labelled(around.added_to(self.shard), config).outcomes
        found = outcomes.to_pandas().set_index("stay_id")
        return (
            found["unknown_reason"]
            .astype(object)
            .fillna((found["onset_s"] / 3600).round(2))
            .dropna()
            .to_dict()
        )

    def onsets(self, *rule):
        return self.verdicts(outcome="rule", rule=rule)

    def hourly(self, name):
        """By stay and hour, the variable's values as `check --out` has them."""
        columns = source_columns(self.config())
        spec = GridSpec(columns.variables, columns.statics, TaskSpec("", hourly=True))
        grid = build_grid(mask(as_numbers(self.shard, spec), spec), spec)
        index = [np.array(grid.stays["stay_id"])[grid.stay_of_row], grid.hour]
        return pd.Series(grid.values[:, spec.variable_names.index(name)], index).dropna()
