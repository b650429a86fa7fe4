"""A real PostgreSQL server on loopback. To use it: `from tests.postgres import postgres  # noqa: F401`."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
import sqlalchemy as sa

from tests.support import lacking


@dataclass(frozen=True)
class Postgres:
    port: int
    password: str

    def url(self, database="postgres"):
        """As a user would write it: without the password."""
        return f"postgresql://wardflow@127.0.0.1:{self.port}/{database}"

    def engine(self, database="postgres"):
        url = sa.make_url(self.url(database)).set(drivername="postgresql+psycopg", password=self.password)
        return sa.create_engine(url, poolclass=sa.NullPool)

    def new_database(self):
        name = f"db_{secrets.token_hex(4)}"
        with self.engine().execution_options(isolation_level="AUTOCOMMIT").connect() as connection:
            connection.exec_driver_sql(f"CREATE DATABASE {name}")
        return name


@pytest.fixture(scope="session")
def postgres():
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if initdb is None:
        lacking("PostgreSQL is not installed")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        server = Postgres(probe.getsockname()[1], secrets.token_hex(12))
    # The server refuses to run as root, and its user could not enter pytest's own folders.
    user = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:

        def run(program, *words):
            command = [Path(initdb).with_name(program), "-D", f"{folder}/data", *words]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(server.password)
        for path in (folder, f"{folder}/password") if user else ():
            shutil.chown(path, user)
        run("initdb", "-U", "wardflow", "-A", "scram-sha-256", "-E", "UTF8", "--pwfile=password", "--no-sync")
        options = f"-h 127.0.0.1 -p {server.port} -k '' -F"
        run("pg_ctl", "-o", options, "-l", f"{folder}/log", "-w", "start")
        try:
            yield server
        finally:
            run("pg_ctl", "-m", "immediate", "-w", "stop")
