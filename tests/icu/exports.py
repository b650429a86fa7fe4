"""Small ICU exports, and the data stages run over them."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from wardflow.config.split import Split
from wardflow.core.files import read_json
from wardflow.core.forgotten import Forgotten
from wardflow.core.manifest import Source
from wardflow.core.store import Store
from wardflow.icu.config import IcuData
from wardflow.icu.data.cohort import build_cohort
from wardflow.icu.data.labelling import label_stays
from wardflow.icu.data.spec import grid_spec
from wardflow.icu.data.validate import validate
from wardflow.icu.grid import concatenate, read_grids
from wardflow.icu.scoring.grids import grids_from_ingested, unreadable_stays
from wardflow.icu.sources.catalog import format_of
from wardflow.icu.sources.formats import sepsis_2019
from wardflow.icu.sources.stored import ingest_for_scoring

COLUMNS = [*sepsis_2019.VARIABLES, *sepsis_2019.STATICS, "ICULOS", "SepsisLabel"]
NO_FLOORS = {"min_stays": 1, "min_values": 1, "min_coverage": {}, "max_set_aside": 1, "max_masked": 1}


def sepsis_stay(seed=0, hours=12, **columns):
    random = np.random.default_rng(seed)
    usual = {
        "HR": random.integers(60, 120, hours),
        "Temp": random.uniform(36, 39, hours).round(1),
        "pH": random.uniform(7.2, 7.5, hours).round(3),
        "Age": 61,
        "Gender": 1,
        "HospAdmTime": -2.5,
        "ICULOS": np.arange(1, hours + 1),
        "SepsisLabel": 0,
    }
    return pd.DataFrame(usual | columns).reindex(columns=COLUMNS)


def as_text(frame, **options):
    return frame.to_csv(**{"sep": "|", "index": False, "na_rep": "NaN", **options})


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = as_text(content) if isinstance(content, pd.DataFrame) else content
        path.write_bytes(text.encode() if isinstance(text, str) else text)
    return folder


def ward(stays, **columns):
    return {f"p{number:06d}.psv": sepsis_stay(number, **columns) for number in range(stays)}


def configured(form="sepsis-2019", absent_columns=(), **sections):
    return IcuData(source={"format": form, "absent_columns": absent_columns}, **sections)


def scored(path, config=None):
    """One grid of everything readable, if anything is, and the reasons of the rest."""
    config = config or configured()
    with TemporaryDirectory() as folder:
        ingest_for_scoring(path, config, Path(folder), Forgotten())
        grids = list(grids_from_ingested(Path(folder), grid_spec(config)))
        return concatenate(grids) if grids else None, dict(unreadable_stays(Path(folder), None))


def series(grid, variable, array="values"):
    return getattr(grid, array)[:, grid.spec.variable_names.index(variable)]


def assert_same_inputs(one, other):
    for name in ("offsets", "hour", "values", "reasons", "counts", "predict", "statics"):
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name), err_msg=name)


class Study:
    def __init__(self, export, folder, config=None):
        self.export, self.config = export, config or configured(contract=NO_FLOORS)
        self.folder, self.quarantine = folder, folder / "quarantine"

    def ingest(self, store=None):
        out = self._new("ingest")
        format_of(self.config.source).ingest(
            Source.scan(self.export),
            self.config,
            Store(store or self.folder / "store"),
            out,
            Forgotten(),
            None,
        )
        return out

    def run(self):
        read, validated, labelled = self.ingest(), self._new("validate"), self._new("labels")
        store = Store(self.folder / "store")
        validate(read, self.config, validated, self.quarantine, store)
        label_stays(read, validated, self.config, labelled, self.quarantine, store)
        build_cohort(validated, labelled, Split(), self._new("grid"), store)
        return self

    def grid(self, split=None):
        grid = concatenate(list(read_grids(self.folder / "grid", split)))
        return grid.take(grid.stays["stay_id"].argsort().to_numpy())

    @property
    def results(self):
        return {
            step: read_json(self.folder / step / "summary.json")
            for step in ("ingest", "validate", "labels", "grid")
        }

    def _new(self, step):
        (self.folder / step).mkdir(parents=True)
        return self.folder / step
