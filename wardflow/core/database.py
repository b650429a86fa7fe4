"""Connections to a hospital's databases. A driver's messages can quote rows and passwords, so none is passed on."""

import re

import sqlalchemy as sa

from wardflow.core.errors import ConfigError, SourceUnavailable
from wardflow.core.progress import LOGGER

_REFUSED_LOGIN = re.compile(
    r"password|authenticat|access denied|login failed|logon denied|credential|account is locked|pg_hba|\b28000\b",
    re.IGNORECASE,
)
_NO_SUCH_DATABASE = re.compile(r'(database|role) ".*" does not exist|unknown database', re.IGNORECASE)
_AWAY = re.compile(
    r"connection refused|time(d )?out|can't connect|cannot connect|unable to connect|no route|unreachable|"
    r"resolve host|translate host|no listener|closed the connection|lost connection|connection reset|"
    r"starting up|shutting down|too many (connections|clients)|is the server running|\b08(001|S01)\b",
    re.IGNORECASE,
)
_ONE_MOMENT = {
    "postgresql": ["SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"],
    "sqlite": ["PRAGMA query_only = ON", "BEGIN"],
    "oracle": ["SET TRANSACTION READ ONLY"],
    **{
        name: [
            "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
            "START TRANSACTION WITH CONSISTENT SNAPSHOT",
        ]
        for name in ("mysql", "mariadb")
    },
}
"""The statements that begin a transaction which cannot write, and sees every table as it was at one moment."""


def connect(url: sa.URL, what: str, password_advice: str) -> sa.Connection:
    """Log in once. `what` names the database in messages, such as "The database of scoring.out"."""
    try:
        engine = sa.create_engine(url, poolclass=sa.NullPool, hide_parameters=True)
    except (sa.exc.NoSuchModuleError, ImportError):
        raise ConfigError(f"The database driver for {url.drivername} is not installed.") from None
    try:
        return engine.connect()
    except sa.exc.SQLAlchemyError as error:
        raise connection_fault(str(error), what, password_advice) from None


def connection_fault(message: str, what: str, password_advice: str) -> ConfigError | SourceUnavailable:
    """Only a server that is known to be away is tried again: repeating a refused login can lock the account."""
    if _REFUSED_LOGIN.search(message):
        return ConfigError(f"{what} refused the login. {password_advice}")
    if _NO_SUCH_DATABASE.search(message):
        return ConfigError(f"{what} does not exist, or its user does not. Check the URL.")
    if _AWAY.search(message):
        return SourceUnavailable(f"{what} cannot be reached. Check its URL, and that it is running.")
    return ConfigError(f"{what} refused the connection. Check its URL and the account. {password_advice}")


def begin_reading(connection: sa.Connection) -> None:
    """Begin one read-only transaction, or warn that this server offers none. Nothing is ever committed."""
    if statements := _ONE_MOMENT.get(connection.dialect.name):
        for statement in statements:
            connection.exec_driver_sql(statement)
    elif connection.dialect.name == "mssql" and _allows_snapshots(connection):
        connection.rollback()
        connection.execution_options(isolation_level="SNAPSHOT")
    else:
        LOGGER.warning(
            "Warning: this database cannot show all its tables as they were at one moment. Read it while nothing "
            "writes to it, with an account that can only read. On SQL Server, set ALLOW_SNAPSHOT_ISOLATION."
        )


def is_passing(error: sa.exc.SQLAlchemyError) -> bool:
    """Whether the connection was lost, or the database was locked."""
    if not isinstance(error, sa.exc.DBAPIError):
        return False
    return error.connection_invalidated or getattr(error.orig, "sqlite_errorname", "") == "SQLITE_BUSY"


def _allows_snapshots(connection: sa.Connection) -> bool:
    state = "SELECT snapshot_isolation_state FROM sys.databases WHERE database_id = DB_ID()"
    return connection.exec_driver_sql(state).scalar() == 1
