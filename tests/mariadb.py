"""A real MariaDB server on loopback. To use it: `from tests.mariadb import mariadb  # noqa: F401`."""

import getpass
import secrets
import shutil
import subprocess
from dataclasses import dataclass

import pytest
import sqlalchemy as sa

from tests.support import free_port, lacking, wait_for_port


@dataclass(frozen=True)
class MariaDb:
    port: int
    password: str

    def url(self, database="mysql"):
        """As a user would write it: without the password."""
        return f"mariadb+pymysql://wardflow@127.0.0.1:{self.port}/{database}"

    def engine(self, database="mysql"):
        return sa.create_engine(
            sa.make_url(self.url(database)).set(password=self.password), poolclass=sa.NullPool
        )

    def new_database(self):
        name = f"db_{secrets.token_hex(4)}"
        with self.engine().connect() as connection:
            connection.exec_driver_sql(f"CREATE DATABASE {name}")
        return name


@pytest.fixture(scope="session")
def mariadb(tmp_path_factory):
    program = shutil.which("mariadbd") or shutil.which("mariadbd", path="/usr/sbin")
    if program is None:
        lacking("MariaDB is not installed")
    server, folder = MariaDb(free_port(), secrets.token_hex(12)), tmp_path_factory.mktemp("mariadb")
    account = "wardflow@'127.0.0.1'"
    (folder / "init.sql").write_text(
        f"CREATE USER {account} IDENTIFIED BY '{server.password}';\nGRANT ALL ON *.* TO {account};\n"
    )
    options = [
        "--no-defaults",
        f"--datadir={folder}/data",
        f"--user={getpass.getuser()}",
        "--innodb-log-file-size=8M",
    ]
    subprocess.run(["mariadb-install-db", *options, "--skip-test-db"], check=True, capture_output=True)
    options += [f"--port={server.port}", "--bind-address=127.0.0.1", "--socket=socket", "--skip-name-resolve"]
    with subprocess.Popen(
        [program, *options, f"--init-file={folder}/init.sql"], stderr=subprocess.DEVNULL
    ) as process:
        try:
            wait_for_port(server.port)
            yield server
        finally:
            process.kill()
