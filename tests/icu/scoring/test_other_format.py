"""An export in another format than the version's is scored only as far as it settles its own mapping."""

import sqlite3
from contextlib import closing

import pandas as pd
import pytest

import wardflow
from tests.hospital import APPROVAL
from tests.support import set_params
from wardflow.core.errors import ConfigError
from wardflow.icu.sources.draft import draft_section
from wardflow.operations.remap import remap


def test_an_open_choice_stops_scoring_and_the_remedy_gives_the_same_risks(unit, today, tmp_path):
    expected = unit.score(today)
    stays = today["stays"].set_index("stay")
    values = pd.concat([today["vitals"], today["labs"]], ignore_index=True)
    values["time"] = (values["time"] - values["stay"].map(stays["in"])) // pd.Timedelta(minutes=1)
    with closing(sqlite3.connect(database := tmp_path / "today.db")) as connection:
        values.to_sql("chart", connection, index=False)
        stays[["patient", "site", "age"]].to_sql("stays", connection)
    url = f"sqlite:///{database}"
    with pytest.raises(ConfigError, match=r"(?s)wardflow remap.*icu\.source\.time_unit"):
        wardflow.load(unit.study, "icu").score(url, format="sql")

    set_params(unit.study, {"icu.source": draft_section("sql", url)["source"] | {"time_unit": "minutes"}})
    remap(unit.place, "icu", *APPROVAL[1::2], export=url)
    both = wardflow.load(unit.study, "icu").score(url, format="sql").merge(expected, on=["stay_id", "hour"])
    assert len(both) > 0.9 * len(expected) and both["risk_x"].equals(both["risk_y"])
