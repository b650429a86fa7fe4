import json

import pandas as pd
import pytest

import wardflow
from tests.icu.scoring import ward
from tests.support import copy_workspace, set_params
from wardflow.core.workspace import Workspace
from wardflow.flows import new_data
from wardflow.operations.status import workspace_status


class Unit:
    """An ICU whose operator runs the score flow on the folder `export`."""

    def __init__(self, study, export):
        self.study, self.export, self.place = study, export, Workspace.open(study)
        self.out, self._told = study / "data/scores/icu.parquet", study / "told.jsonl"
        set_params(study, {"icu.scoring.path": str(export), "notify.command": ["tee", "-a", "told.jsonl"]})

    def flow(self, tables=None):
        if tables is not None:
            ward.write(self.export, tables)
        return new_data.score(self.study)

    def score(self, tables):
        return wardflow.load(self.study, "icu").score(ward.write(self.export, tables))

    def delivered(self):
        return pd.read_parquet(self.out).sort_values(["stay_id", "hour"], ignore_index=True)

    def told(self):
        return (
            [json.loads(line) for line in self._told.read_text().splitlines()] if self._told.exists() else []
        )

    def needs(self):
        return workspace_status(self.place)["needs_a_person"]


@pytest.fixture
def unit(dated, tmp_path):
    return Unit(copy_workspace(dated / "study", tmp_path / "study"), tmp_path / "today")


@pytest.fixture(scope="session")
def _today():
    return ward.stays(40, 1, today=True)


@pytest.fixture
def today(_today):
    """The tables of 40 beds, 20 of them deteriorating."""
    return {name: rows.copy() for name, rows in _today.items()}
