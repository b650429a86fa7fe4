"""A hospital's own exports, and the data stages run over them in a workspace."""

import numpy as np
import pandas as pd
import yaml

from tests.stages import run_stages
from wardflow.core.files import read_json
from wardflow.core.forgotten import Forgotten
from wardflow.core.workspace import Workspace
from wardflow.icu.data.spec import grid_spec
from wardflow.icu.grid import concatenate, read_grids
from wardflow.icu.scoring.grids import grids_from_ingested
from wardflow.icu.sources import tables
from wardflow.icu.sources.draft import draft_section
from wardflow.icu.sources.stored import ingest_for_scoring

START = pd.Timestamp("2026-03-14 08:00")
NO_FLOORS = {"min_stays": 1, "min_values": 1, "min_coverage": {}, "max_set_aside": 1, "max_masked": 1}
EVENT_COLUMNS = ["stay_id", "charttime", "code", "value", "unit", "storetime", "status", "event_id"]


def at(hours):
    return None if hours is None else str(START + pd.Timedelta(hours=hours))


def event(hour, code, value, unit=None, *, stay="s1", stored=None, status=None, key=None):
    time = hour if isinstance(hour, str) else at(hour)
    return dict(zip(EVENT_COLUMNS, [stay, time, code, value, unit, at(stored), status, key], strict=True))


def stay(name="s1", start=0, end=12, **columns):
    times = {"intime": at(start), "outtime": at(end)}
    return {"stay_id": name, "patient_id": f"p{name}", **times, "outcome": 0} | columns


def save(folder, **frames):
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in frames.items():
        pd.DataFrame(rows, dtype=object).to_csv(folder / f"{name}.csv", index=False)
    return folder


def ward(stays, hours=30, seed=0):
    """Stays an hour apart, in which those with the outcome have a faster heart."""
    random, rows, listed = np.random.default_rng(seed), [], []
    for number in range(stays):
        name, sick = f"{number:04d}", int(number % 3 == 0)
        facts = {"age": 40 + number % 50, "sex": "MF"[number % 2], "site": "AB"[number % 2]}
        listed.append(stay(name, number, number + hours, outcome=sick, **facts))
        for hour in np.arange(0.25, hours, 2) + number:
            rows.append(event(hour, "HR", round(random.normal(80 + 15 * sick, 10)), "bpm", stay=name))
            rows.append(event(hour, "Temp", round(random.normal(98.6, 1), 1), "°F", stay=name))
        rows.append(
            event(number + 2.5, "pH", round(random.uniform(7.2, 7.5), 3), stay=name, stored=number + 4)
        )
    return pd.DataFrame(listed), pd.DataFrame(rows).drop(columns=["status", "event_id"])


def merged(base, changes):
    return base | {
        key: merged(base[key], value)
        if isinstance(value, dict) and isinstance(base.get(key), dict)
        else value
        for key, value in changes.items()
    }


class Hospital:
    """A workspace with the drafted mapping, and these sections laid over it."""

    def __init__(self, folder, export, form="table", **sections):
        self.workspace, self.export = Workspace(folder), export
        folder.mkdir(parents=True, exist_ok=True)
        self.section = merged(draft_section(form, str(export)), {"contract": NO_FLOORS})
        if "patients_repeat" in self.section["source"]:
            self.section["source"]["patients_repeat"] = False
        self.set(**sections)

    def set(self, **sections):
        self.section = merged(self.section, sections)
        if self.section.get("task", {}).get("outcome") == "table":  # `stay` gives no onset
            self.section["task"].setdefault("onset_after_prediction", True)
        self.workspace.params_file.write_text(yaml.safe_dump({"icu": self.section}))
        return self

    @property
    def config(self):
        return self.workspace.params().icu

    def run(self, until="grid"):
        run_stages(self.workspace, f"icu_{until}")
        return self

    def out(self, step):
        return self.workspace.data / "icu" / step

    def summary(self, step):
        return read_json(self.out(step) / "summary.json")

    def events(self, step="ingest"):
        shards = [shard.events.to_pandas() for _, shard in tables.read_tables(self.out(step))]
        return pd.concat(shards).astype({"stay_id": "str", "variable": "str"}).reset_index(drop=True)

    def stays(self, step="labels"):
        return tables.read_stays(self.out(step)).set_index("stay_id")

    def grid(self):
        return by_id(read_grids(self.out("grid")))

    def scored(self, path=None):
        """The grid that `score` would give the models."""
        with self.workspace.scratch() as out:
            ingest_for_scoring(path or self.export, self.config, out, Forgotten())
            return self.grid_of(out)

    def grid_of(self, ingested):
        return by_id(grids_from_ingested(ingested, grid_spec(self.config)))


def by_id(grids):
    grid = concatenate(list(grids))
    return grid.take(grid.stays["stay_id"].argsort().to_numpy())


def observed(grid, variable):
    """The hours that have a value, and that value."""
    values = grid.values[:, grid.spec.variable_names.index(variable)]
    return {int(h): round(float(v), 3) for h, v in zip(grid.hour, values, strict=True) if not np.isnan(v)}
