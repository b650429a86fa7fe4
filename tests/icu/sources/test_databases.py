"""Exports in PostgreSQL and MariaDB: schemas, and a connection that is cut in mid-read."""

import socket
import threading
from contextlib import contextmanager, suppress

import pandas as pd
import pytest

from tests.icu.hospital import NO_FLOORS, observed
from tests.mariadb import mariadb  # noqa: F401
from tests.stages import run_stages
from wardflow.config.document import parse_params, render_params
from wardflow.core.errors import ConfigError, SourceUnavailable
from wardflow.core.forgotten import Forgotten
from wardflow.core.workspace import Workspace
from wardflow.icu.data.spec import grid_spec
from wardflow.icu.scoring.grids import grids_from_ingested
from wardflow.icu.sources.stored import ingest_for_scoring

pytestmark = pytest.mark.slow
ROWS = 20_000


@pytest.fixture(params=["postgres", "mariadb"])
def server(request, monkeypatch):
    server = request.getfixturevalue(request.param)
    monkeypatch.setenv("WARDFLOW_SQL_PASSWORD", server.password)
    return server


@pytest.fixture
def omop(server):
    """The database and the schema of one patient, whose heart rate is 60 in the first hour and 61 in the second."""
    database, schema = server.new_database(), server.new_database()
    engine, start = server.engine(database), pd.Timestamp("2026-03-14 08:00")
    with engine.begin() as connection:
        connection.exec_driver_sql(f"CREATE SCHEMA IF NOT EXISTS {schema}")
    visit = {"visit_occurrence_id": 1, "visit_start_datetime": start, "visit_concept_id": 9201}
    hours = pd.Series(range(ROWS)) % 2
    tables = {
        "person": {"year_of_birth": 1960},
        "visit_occurrence": visit | {"visit_end_datetime": start + pd.Timedelta(hours=5)},
        "measurement": {
            "measurement_id": range(ROWS),
            "measurement_concept_id": 3027018,
            "measurement_datetime": start + pd.to_timedelta(hours + 1, unit="h"),
            "value_as_number": 60.0 + hours,
        },
    }
    for name, columns in tables.items():
        rows = pd.DataFrame({"person_id": [7] * (ROWS if name == "measurement" else 1), **columns})
        rows.to_sql(name, engine, schema=schema, index=False)
    return database, schema


def settings(url, **source):
    return parse_params({"icu": {"source": {"format": "omop", "path": url, **source}, "contract": NO_FLOORS}})


def heart_rates(url, out, **source):
    config = settings(url, **source).icu
    ingest_for_scoring(url, config, out, Forgotten())
    return observed(next(iter(grids_from_ingested(out, grid_spec(config)))), "heart_rate")


def test_the_schema_of_omop_is_asked_for_and_then_read(server, omop, tmp_path):
    database, schema = omop
    with pytest.raises(ConfigError, match=f"Set icu.source.schemas: they lie in .*{schema}"):
        heart_rates(server.url(database), tmp_path / "default")
    with pytest.raises(ConfigError, match="has no schema 'cdm'"):
        heart_rates(server.url(database), tmp_path / "wrong", schemas="cdm")
    assert heart_rates(server.url(database), tmp_path / "named", schemas=schema) == {1: 60, 2: 61}


@contextmanager
def cut_after(limit_bytes, port):
    """The port of a relay to `port` on loopback, which hangs up once the server has sent that much."""

    def relay(source, sink, budget):
        with suppress(OSError):
            while budget > 0 and (data := source.recv(4096)):
                sink.sendall(data)
                budget -= len(data)
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def serve():
        with listener.accept()[0] as client, socket.create_connection(("127.0.0.1", port)) as upstream:
            threading.Thread(target=relay, args=(client, upstream, float("inf")), daemon=True).start()
            relay(upstream, client, limit_bytes)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1]


def test_a_connection_that_is_cut_in_mid_read_gives_no_data_and_is_worth_another_try(server, omop, tmp_path):
    database, schema = omop
    workspace = Workspace(tmp_path)
    with cut_after(200_000, server.port) as port:
        url = server.url(database).replace(str(server.port), str(port))
        workspace.params_file.write_text(render_params(settings(url, schemas=schema)))
        with pytest.raises(SourceUnavailable, match="went away"):
            run_stages(workspace, "icu_manifest")
    assert not any((workspace.data / "icu/manifest").iterdir())
    workspace.params_file.write_text(render_params(settings(server.url(database), schemas=schema)))
    run_stages(workspace, "icu_ingest")
    assert pd.read_parquet(workspace.data / "icu/ingest/events")["number"].tolist() == [60, 61]
