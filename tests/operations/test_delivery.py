import json
from functools import partial

import pandas as pd
import pytest
import sqlalchemy as sa

from tests.support import free_port
from wardflow.config.document import parse_params
from wardflow.config.operations import Notify
from wardflow.core.errors import ConfigError, DataRefused, SourceUnavailable
from wardflow.core.workspace import Workspace
from wardflow.icu.branch import BRANCH
from wardflow.icu.sources.tables import CUT_OFF
from wardflow.operations import delivery
from wardflow.operations.notify import Event, announce
from wardflow.operations.output import score_writer

deliver = partial(delivery.deliver, branch=BRANCH)
require_some_risk = partial(delivery.require_some_risk, branch=BRANCH)
TABLE = 'scores"; drop table x; --'
TYPES = {"stay_id": "str", "hour": "Int32", "risk": "float64", "alert": "boolean", "not_scored": "str"}


def batch(name, rows, model="icu@1", outcome="death"):
    table = pd.DataFrame(rows, columns=list(TYPES)).astype(TYPES)
    return table.assign(
        prediction_id=f"{name}-" + table.index.astype("str"),
        model_version=model,
        caution=pd.Series(dtype="str"),
        time=pd.Timestamp("2131-03-01 23:00") + pd.to_timedelta(table["hour"].astype(float), unit="h"),
        outcome=outcome,
    )


@pytest.fixture(params=["parquet", "csv", "sqlite", "postgres"])
def sink(request, tmp_path, monkeypatch):
    """Where to deliver, and how to read it back."""
    if request.param in ("parquet", "csv"):
        path = tmp_path / f"scores.{request.param}"
        return path, lambda: getattr(pd, f"read_{request.param}")(path)
    url = f"sqlite:///{tmp_path}/scores.db"
    if request.param == "postgres":
        postgres = request.getfixturevalue("postgres")
        monkeypatch.setenv("PGPASSWORD", postgres.password)
        url = postgres.url(postgres.new_database())
    return url, lambda: pd.read_sql_table(TABLE, sa.create_engine(url, poolclass=sa.NullPool))


def test_nothing_is_duplicated_and_a_correction_replaces_its_row(sink):
    out, read = sink
    steady = [("007", 1, 0.1, False, None), ("=cmd", 1, 1 / 3, True, None), ("NA", None, None, None, "empty")]
    monday = batch("a", [*steady, ("8", 1, 0.2, False, None), ("9", None, None, None, "empty")])
    assert [deliver(monday, out, TABLE) for _ in range(2)] == [5, 0]
    news = [("007", 2, 0.3, True, None), ("8", 1, 0.9, True, None), ("9", 1, 0.4, True, None)]
    assert deliver(batch("b", [*steady, *news]), out, TABLE) == 3
    assert sorted(read()["prediction_id"]) == ["a-0", "a-1", "a-2", "b-3", "b-4", "b-5"]
    assert read().set_index("prediction_id").loc["b-4", "risk"] == 0.9


def test_hours_that_a_stay_no_longer_has_leave_for_each_version_of_that_outcome(sink):
    out, read = sink
    hours = [(stay, hour, 0.1, False, None) for stay in ("here", "left", "long") for hour in (1, 2)]
    deliver(batch("a", hours), out, TABLE)
    deliver(batch("b", hours[:2], "icu@2", "kidney injury"), out, TABLE)
    assert deliver(batch("c", [hours[0], ("long", None, None, None, CUT_OFF)], "icu@3"), out, TABLE) == 2
    assert sorted(read()["prediction_id"]) == ["a-0", "a-2", "a-3", "a-4", "a-5", "b-0", "b-1", "c-0", "c-1"]


def test_what_release_0_1_0_delivered_gains_the_new_columns(sink):
    out, read = sink
    rows = [("1", 1, 0.1, False, None), ("2", 1, 0.2, False, None)]
    old = batch("a", rows).drop(columns=["caution", "time", "outcome"])
    if isinstance(out, str):
        old.to_sql(TABLE, sa.create_engine(out, poolclass=sa.NullPool), index=False)
    else:
        score_writer(out)(old)
    doubted = batch("b", rows[:1]).assign(caution="thin " * 100)
    assert [deliver(doubted, out, TABLE) for _ in range(2)] == [1, 0]
    found = read().set_index("prediction_id").sort_index()
    assert found.index.tolist() == ["a-1", "b-0"] and found["caution"].isna().tolist() == [True, False]
    assert pd.Timestamp(found.loc["b-0", "time"]) == pd.Timestamp("2131-03-02")


def test_scores_that_are_all_faults_are_not_delivered():
    require_some_risk(batch("a", [(stay, None, None, None, CUT_OFF) for stay in "abcd"]))
    faults = [(stay, None, None, None, "it is noise") for stay in "abcd"]
    require_some_risk(batch("a", [*faults, ("e", 1, 0.1, False, None)]))
    with pytest.raises(DataRefused, match=r"None of 4 records .* it is noise"):
        require_some_risk(batch("a", faults))


def test_somebody_elses_file_is_not_overwritten_and_an_absent_database_is_a_passing_fault(tmp_path):
    scores = batch("a", [("1", 1, 0.1, False, None)])
    (tmp_path / "mine.csv").write_text("a,b\n1,2\n")
    with pytest.raises(ConfigError, match="other than scores"):
        deliver(scores, tmp_path / "mine.csv", "")
    with pytest.raises(SourceUnavailable):
        deliver(scores, f"postgresql+psycopg://nobody@127.0.0.1:{free_port()}/none", "scores")


def test_a_command_gets_the_event_as_text_and_a_dead_webhook_fails_no_run(tmp_path):
    config = Notify(command=("tee", "told.json"), webhook=f"http://127.0.0.1:{free_port()}/SECRET")
    faults = announce(Workspace(tmp_path), config, "retrain", 3, [Event("data refused", "$(touch x)")])
    assert (
        json.loads((tmp_path / "told.json").read_text())["text"] == "$(touch x)"
        and not (tmp_path / "x").exists()
    )
    assert faults == ["The webhook was not delivered: ConnectionError."]


@pytest.mark.parametrize(
    ("serve", "message"),
    [
        ({"database": "postgresql://me:SECRET@host/db"}, "no password"),
        ({"database": "postgresql://me@host/db?password=SECRET"}, "no password"),
        ({"schedules": {"retrain": "nightly"}}, "not a cron schedule"),
        ({"time_zone": "Berlin"}, "not a time zone"),
    ],
)
def test_wrong_settings_are_refused_without_repeating_a_secret(serve, message):
    with pytest.raises(ConfigError, match=message) as refusal:
        parse_params({"serve": serve})
    assert "SECRET" not in str(refusal.value)
