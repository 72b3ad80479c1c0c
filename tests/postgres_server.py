"""A real PostgreSQL server on loopback, in a temporary folder."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from exports import contents

from runlake.schemas.published import PUBLISHED

PASSWORD = "hunter2-s3cret"


class Database:
    def __init__(self, url):
        from adbc_driver_postgresql import dbapi

        self.url, self._connection = url, dbapi.connect(url, autocommit=True)
        # A reader that an export blocks fails its test, and does not hang.
        self.execute("set lock_timeout = '2s'")

    def close(self):
        self._connection.close()

    def execute(self, sql):
        with self._connection.cursor() as cursor:
            cursor.executescript(sql)

    def table(self, sql):
        with self._connection.cursor() as cursor:
            cursor.execute(sql)
            return cursor.fetch_arrow_table()

    def column(self, sql):
        return self.table(sql)[0].to_pylist()

    def rows(self, sql):
        return [tuple(row.values()) for row in self.table(sql).to_pylist()]

    def contents(self, schema="runlake"):
        def read(name):
            return self.table(f"select * from {schema}.{name}").select(PUBLISHED[name].names)

        return contents(read)


@contextmanager
def new_database(server):
    name = f"test_{uuid.uuid4().hex}"
    with closing(Database(f"{server}/postgres")) as main:
        main.execute(f"create database {name}")
    with closing(Database(f"{server}/{name}")) as database:
        yield database


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def _programs():
    # Debian keeps the server's programs off the PATH.
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not found:
        pytest.skip("PostgreSQL's server is not installed. On Debian: apt-get install postgresql")
    return Path(found).resolve().parent


@contextmanager
def running_server():
    """Gives the URL of the server's superuser, without a database."""
    pytest.importorskip("adbc_driver_postgresql", reason="The `postgres` extra is not installed.")
    programs, port = _programs(), free_port()
    # The server refuses to run as root, and its own user cannot enter pytest's temporary folders.
    user = "postgres" if hasattr(os, "geteuid") and os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(PASSWORD)
        if user:
            for path in (folder, Path(folder, "password")):
                shutil.chown(path, user)
        run("initdb", "-U", "admin", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "-N")
        options = f"-h 127.0.0.1 -p {port} -c unix_socket_directories= -c fsync=off -c wal_level=logical"
        run("pg_ctl", "start", "-w", "-l", "log", "-o", options)
        try:
            yield f"postgresql://admin:{PASSWORD}@127.0.0.1:{port}"
        finally:
            run("pg_ctl", "stop", "-m", "immediate")
