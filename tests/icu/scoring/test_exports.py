"""Exports that are scored: cut-off stays, other formats, and sources that are away."""

import socket
import sqlite3

import pandas as pd
import pytest

from tests.icu.hospital import Hospital, at, event, observed, save, stay
from wardflow.core.errors import ConfigError, SourceUnavailable
from wardflow.core.forgotten import Forgotten
from wardflow.icu.branch import BRANCH
from wardflow.icu.sources.exports.cut_off import CUT_OFF, MAYBE_CUT_OFF
from wardflow.icu.sources.set_aside import read_set_aside
from wardflow.icu.sources.stored import ingest_for_scoring

ADMITTED = {"a": 0, "b": 1, "c": 2, "d": 3, "e": 20, "f": 48, "g": 52, "late": 53, "h": 54}


def extract(folder, from_hour, names=ADMITTED, extra=()):
    """Every stay lasts until hour 98. One is first charted after 12 hours."""
    first = {name: max(from_hour, ADMITTED[name] + 12 * (name == "late")) for name in names}
    rows = [event(hour, "HR", 80, stay=name) for name in names for hour in range(first[name], 99, 2)]
    return save(folder, stays=[stay(name, ADMITTED[name], 98) for name in names], events=[*rows, *extra])


def refused(study, export=None):
    with study.workspace.scratch() as out:
        ingest_for_scoring(export or study.export, study.config, out, Forgotten())
        return {entry.stay_id: entry.reason for entry in read_set_aside(out)}


def test_a_rolling_extract_is_noticed_despite_an_old_result(tmp_path):
    old = [event(2, "HR", 70, stay="a"), event(3, "HR", 70, stay="b", stored=60)]
    study = Hospital(tmp_path / "study", extract(tmp_path / "export", 50, extra=old))
    assert refused(study).items() >= dict.fromkeys("bcde", CUT_OFF).items()
    assert not refused(study).keys() & {"g", "late", "h"}
    assert refused(study, extract(tmp_path / "alone", 50, ["e"])) == {"e": CUT_OFF}
    assert not refused(study, extract(tmp_path / "whole", 0))


@pytest.mark.parametrize("setting", [{"extract_start": at(50)}, {"extract_hours": 48}])
def test_a_declared_beginning_is_exact_and_the_same_alone(tmp_path, setting):
    study = Hospital(tmp_path / "study", extract(tmp_path / "export", 50), source=setting)
    assert refused(study) == dict.fromkeys("abcdef", CUT_OFF)
    assert refused(study, extract(tmp_path / "f", 50, ["f"])) == {"f": CUT_OFF}
    assert not refused(study, extract(tmp_path / "late", 50, ["late"]))


def test_without_admissions_a_declared_beginning_shows_the_cut(tmp_path):
    export = extract(tmp_path / "export", 50, ["a", "late"])
    (export / "stays.csv").unlink()
    study = Hospital(tmp_path / "study", export, source={"extract_hours": 48})
    assert refused(study) == {"a": MAYBE_CUT_OFF}


def test_an_export_with_no_values_is_empty_and_not_cut(tmp_path):
    study = Hospital(tmp_path / "study", extract(tmp_path / "whole", 0))
    events = tmp_path / "whole/events.csv"
    events.write_text(events.read_text().splitlines(keepends=True)[0])
    assert refused(study) == {}


def test_a_late_first_hour_without_dates_is_no_cut(tmp_path):
    export = save(tmp_path / "export", events=[{"stay_id": "a", "hour": 30, "code": "HR", "value": 80}])
    assert not refused(Hospital(tmp_path / "study", export))


def test_another_format_gets_its_own_tables_and_keeps_local_codes(tmp_path):
    export = save(tmp_path / "export", stays=[stay()], events=[event(1, "PULS01", 70)])
    study = Hospital(tmp_path / "study", export, variables={"heart_rate": ["PULS01"]})
    with sqlite3.connect(tmp_path / "icu.db") as connection:
        for name in ("stays", "events"):
            pd.read_csv(export / f"{name}.csv").to_sql(name, connection, index=False)
    url = f"sqlite:///{tmp_path}/icu.db"
    ingest_for_scoring(url, BRANCH.in_format(study.config, "sql", str(url)), tmp_path / "out", Forgotten())
    assert observed(study.grid_of(tmp_path / "out"), "heart_rate") == {1: 70}
    assert not BRANCH.in_format(study.config, "sepsis-2019", str(export)).source.tables
    for missing in (lambda path: BRANCH.in_format(study.config, "meds", str(path)), study.scored):
        with pytest.raises(ConfigError, match="does not exist"):
            missing(tmp_path / "nowhere")


def test_a_database_that_is_away_can_be_retried(tmp_path):
    study = Hospital(tmp_path / "study", extract(tmp_path / "export", 0, ["a"]))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(SourceUnavailable):
            study.scored(f"postgresql://reader@127.0.0.1:{closed.getsockname()[1]}/icu")


def test_coverage_counts_features_and_the_variables_of_a_rule(tmp_path):
    rows = [event(1, "HR", 80, stay=name) for name in "abcd"]
    rows += [event(2, "Lactate", 3, stay="a"), event(3, "Lactate", 1, stay="a"), event(2, "pH", 99, stay="a")]
    export = save(tmp_path / "export", stays=[stay(name) for name in "abcd"], events=rows)
    task = {"outcome": "rule", "hourly": True, "rule": [{"variable": "lactate", "above": 2}]}
    study = Hospital(tmp_path / "study", export, task=task, variables={"ph": ["pH"]})
    summary = study.run("validate").summary("validate")
    assert summary["coverage"] == {"heart_rate": 1, "lactate": 0.25, "ph": 0, "age": 0}
