"""A real PostgreSQL and a real MariaDB on loopback, started once and shared by the tests."""

import contextlib
import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import sqlalchemy

PASSWORD = "s3cret-Word"
_OWNER = {"user": "nobody"} if hasattr(os, "geteuid") and os.geteuid() == 0 else {}
"""Neither server runs as root."""


def program(name):
    """Debian keeps the servers off an ordinary user's PATH."""
    folders = [
        os.environ["PATH"],
        "/usr/sbin",
        *map(str, Path("/usr/lib/postgresql").glob("*/bin")),
    ]
    return shutil.which(name, path=os.pathsep.join(folders))


class Server:
    """Its user `admin` may do anything, and `reader` may only select. Both have `PASSWORD`."""

    def __init__(self, port):
        self.port, self._numbers, self._engines = port, itertools.count(), {}

    @classmethod
    @contextlib.contextmanager
    def running(cls):
        with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            server = cls(probe.getsockname()[1])
            probe.close()
            if _OWNER:
                shutil.chown(folder, **_OWNER)
            Path(folder, "start").write_text(cls.start)
            options = {"cwd": folder, "stdout": subprocess.DEVNULL, **_OWNER}
            *first, last = server.commands(folder)
            for command in first:
                subprocess.run(command, check=True, **options)
            with subprocess.Popen(last, stderr=subprocess.DEVNULL, **options) as process:
                try:
                    server.pid = process.pid
                    server._wait(process)
                    yield server
                finally:
                    process.send_signal(cls.stop)

    def _wait(self, process):
        while True:
            try:
                return self.ask(self.url(self.first), self.ready)
            except sqlalchemy.exc.OperationalError:
                if process.poll() is not None:
                    raise
                time.sleep(0.1)

    def url(self, database, user="admin", password=PASSWORD):
        return f"{self.scheme}://{user}:{password}@127.0.0.1:{self.port}/{database}"

    def engine(self, url):
        if url not in self._engines:
            self._engines[url] = sqlalchemy.create_engine(
                url.replace(self.scheme, self.driver, 1),
                poolclass=sqlalchemy.NullPool,
                isolation_level="AUTOCOMMIT",
                connect_args=dict(self.no_tls),
            )
        return self._engines[url]

    def ask(self, url, script):
        """The rows of the last statement."""
        with self.engine(url).connect() as connection:
            connection = connection.execution_options(no_parameters=True)
            for statement in filter(str.strip, script.split(";\n")):
                result = connection.exec_driver_sql(statement)
            return [tuple(row) for row in result] if result.returns_rows else None

    def made(self, script="SELECT 1"):
        """The URL of a new database."""
        name = f"d{next(self._numbers)}"
        self.ask(self.url(self.first), f"CREATE DATABASE {name}")
        self.ask(self.url(name), script)
        return self.url(name)

    def tables(self, url):
        return sorted(sqlalchemy.inspect(self.engine(url)).get_table_names())


class Postgres(Server):
    needs, package = "initdb", "postgresql"
    scheme, driver, first, stop = "postgresql", "postgresql+psycopg", "template1", signal.SIGQUIT
    no_tls = (("sslmode", "disable"),)
    start = PASSWORD
    ready = f"""
        CREATE ROLE reader LOGIN PASSWORD '{PASSWORD}';
        ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO reader;
        ALTER DEFAULT PRIVILEGES GRANT USAGE ON SCHEMAS TO reader
    """

    def commands(self, folder):
        make = "-D data -U admin -A md5 --pwfile start -E UTF8 --no-locale --no-sync"
        serve = f"-D data -h 127.0.0.1 -p {self.port} -k {folder} -F"
        serve += " -c wal_level=minimal -c max_wal_senders=0 -c autovacuum=off -c jit=off"
        return [program("initdb"), *make.split()], [program("postgres"), *serve.split()]


class MariaDb(Server):
    needs, package = "mariadbd", "mariadb-server"
    scheme, driver, first, stop = "mysql", "mysql+pymysql", "mysql", signal.SIGKILL
    no_tls = (("ssl_disabled", True),)  # Loading the certificates is most of a connection's cost.
    start = f"""
        CREATE USER admin@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';
        GRANT ALL ON *.* TO admin@'127.0.0.1' WITH GRANT OPTION;
    """
    ready = f"GRANT SELECT ON *.* TO reader@'127.0.0.1' IDENTIFIED BY '{PASSWORD}'"

    def commands(self, folder):
        both = (
            f"--no-defaults --datadir={folder}/data --innodb-log-file-size=8M --skip-name-resolve "
            "--innodb-flush-log-at-trx-commit=0 --innodb-flush-method=nosync --debug-no-sync"
        )
        serve = (
            f"{both} --bind-address=127.0.0.1 --port={self.port} --socket={folder}/socket "
            f"--init-file={folder}/start --character-set-server=utf8mb4"
        )
        make = [program("mariadb-install-db"), *both.split(), "--skip-test-db"]
        return make, [program("mariadbd"), *serve.split()]
