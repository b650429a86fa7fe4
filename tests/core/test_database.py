"""Logins and transactions, on real PostgreSQL and MariaDB servers."""

import pytest
import sqlalchemy as sa

from tests.mariadb import mariadb  # noqa: F401
from tests.support import free_port
from wardflow.core.database import begin_reading, connect, connection_fault
from wardflow.core.errors import ConfigError, SourceUnavailable


@pytest.fixture(params=["postgres", "mariadb"])
def engine(request):
    server = request.getfixturevalue(request.param)
    return server.engine(server.new_database())


@pytest.mark.slow
def test_only_a_server_that_is_away_is_worth_another_try(engine):
    for change, fault, words in [
        ({"password": "wrong"}, ConfigError, "refused the login"),
        ({"database": "nowhere"}, ConfigError, "does not exist"),
        ({"port": free_port()}, SourceUnavailable, "cannot be reached"),
    ]:
        with pytest.raises(fault, match=words):
            connect(engine.url.set(**change), "It", "")


@pytest.mark.slow
def test_reading_sees_one_moment_and_cannot_write(engine):
    with engine.begin() as writer:
        for table in ("stays", "events"):
            writer.exec_driver_sql(f"CREATE TABLE {table} (n INTEGER)")
    for statement in ("INSERT INTO stays VALUES (2)", "DROP TABLE stays"):
        with connect(engine.url, "It", "") as reader:
            begin_reading(reader)
            before = reader.exec_driver_sql("SELECT count(*) FROM stays").scalar()
            with engine.begin() as writer:
                writer.exec_driver_sql("INSERT INTO stays VALUES (1)")
                writer.exec_driver_sql("INSERT INTO events VALUES (1)")
            assert reader.exec_driver_sql("SELECT count(*) FROM events").scalar() == before
            with pytest.raises(sa.exc.DBAPIError, match=r"(?i)read.only"):
                reader.exec_driver_sql(statement)


@pytest.mark.parametrize(
    ("message", "fault"),
    [
        ("('28000', \"[28000] [SQL Server]Login failed for user 'reader'. (18456)\")", ConfigError),
        ("(18456, b\"Login failed for user 'r'. Adaptive Server connection failed\")", ConfigError),
        ("ORA-01017: invalid credential or not authorized; logon denied", ConfigError),
        ("ORA-28000: The account is locked.", ConfigError),
        ('FATAL:  LDAP authentication failed for user "reader"', ConfigError),
        ('FATAL:  LDAP-Authentifizierung für Benutzer "reader" fehlgeschlagen', ConfigError),
        ("a message that nobody has seen", ConfigError),
        ("('HYT00', '[HYT00] [ODBC Driver 18 for SQL Server]Login timeout expired')", SourceUnavailable),
        ("ORA-12541: TNS:no listener", SourceUnavailable),
        ("FATAL:  the database system is starting up", SourceUnavailable),
    ],
)
def test_other_servers_words_for_a_refused_login_are_never_retried(message, fault):
    found = connection_fault(message, "It", "")
    assert type(found) is fault and "reader" not in str(found)
