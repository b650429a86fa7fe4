import json

import pandas as pd
import pytest
import sqlalchemy as sa

from tests.support import free_port
from wardflow.config.document import parse_params
from wardflow.config.operations import Notify
from wardflow.errors import ConfigError, SourceUnavailable
from wardflow.operations.delivery import deliver
from wardflow.operations.notify import Event, announce
from wardflow.workspace import Workspace

TABLE = 'scores"; drop table x; --'
TYPES = {"stay_id": "str", "hour": "Int32", "risk": "float64", "alert": "boolean", "not_scored": "str"}


def batch(name, rows):
    table = pd.DataFrame(rows, columns=list(TYPES)).astype(TYPES)
    return table.assign(prediction_id=f"{name}-" + table.index.astype("str"), model_version="icu@1")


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
