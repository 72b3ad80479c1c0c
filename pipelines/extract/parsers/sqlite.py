"""Read a SQLite database that a training may be writing, without creating or changing anything beside it.

SQLite makes `-wal` and `-shm` files even for a read-only connection to a database in WAL mode, and rolls back a crashed
writer's journal in place. Such databases, and remote or archived ones, are read from a private copy.
"""

import os
import re
import shutil
import sqlite3
import tempfile
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from operator import methodcaller
from pathlib import Path

from runlake.pipelines.discover.sources import open_listed, side_file
from runlake.pipelines.extract.errors import Busy, Unreadable
from runlake.pipelines.extract.file import File
from runlake.pipelines.model.listing import Listed

_MAGIC = b"SQLite format 3\x00"
_MODE_OFFSET, _ROLLBACK_MODE = 18, b"\x01"
_SIDE_FILES = ("-wal", "-journal")
_WAL_HEADER_BYTES = 32
_COPY_ATTEMPTS = 5
_BUSY_S = 2
"""A training holds its lock for milliseconds at a time."""


def tables(file: File) -> frozenset[str]:
    """Return the names of the file's tables, or an empty set if it is not a SQLite database."""
    if not file.head.startswith(_MAGIC):
        return frozenset()
    # Recognise a damaged database by the remains of its schema, so that it is quarantined rather than skipped.
    remains = (name.decode() for name in re.findall(rb'CREATE TABLE "?(\w+)', file.head))
    return _tables(file.listed) or frozenset(remains)


@lru_cache(maxsize=1)
def _tables(listed: Listed) -> frozenset[str]:
    query = "select name from sqlite_master where type = 'table'"
    if listed.is_on_disk:
        # The main file alone usually has the schema, which spares a copy of every unrelated database.
        with suppress(sqlite3.Error), closing(_open(listed.location, "immutable=1")) as connection:
            if names := frozenset(name for (name,) in connection.execute(query)):
                return names
    with suppress(sqlite3.Error), _copied(listed) as connection:
        return frozenset(name for (name,) in connection.execute(query))
    return frozenset()


def columns(connection: sqlite3.Connection, table: str) -> set[str]:
    return {name for (name,) in connection.execute("select name from pragma_table_info(?)", (table,))}


def name_other_tables(file: File, connection: sqlite3.Connection, read: Collection[str]) -> None:
    """Record a reject for each table that has rows and is not among the table names in `read`."""
    query = "select name from sqlite_master where type = 'table' and name not like 'sqlite%' order by name"
    for (name,) in connection.execute(query).fetchall():
        quoted = name.replace('"', '""')
        # A virtual table cannot be opened without its extension.
        with suppress(sqlite3.DatabaseError):
            if name not in read and connection.execute(f'select 1 from "{quoted}" limit 1').fetchall():
                file.reject("a table of the tracker that is not loaded", key=name, fault=False)


@contextmanager
def connect(file: File) -> Iterator[sqlite3.Connection]:
    """Connect to the database, in place if that is safe and otherwise to a copy.

    Raise `Busy` or `Unreadable` on errors.
    """
    location = file.listed.location
    in_place = (
        file.listed.is_on_disk
        and file.head[_MODE_OFFSET : _MODE_OFFSET + 1] == _ROLLBACK_MODE
        and not any(os.path.exists(os.path.realpath(location) + suffix) for suffix in _SIDE_FILES)
    )
    try:
        with closing(_open(location, "mode=ro")) if in_place else _copied(file.listed) as connection:
            yield connection
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_READONLY")):
            raise Busy(f"another program has locked it ({error}). The next ingest will try again.") from None
        raise Unreadable(f"its database cannot be read ({error}). Copy it again, or try SQLite's `.recover`.") from None


def _open(path: str, option: str) -> sqlite3.Connection:
    connection = sqlite3.connect(f"{Path(path).absolute().as_uri()}?{option}", uri=True, timeout=_BUSY_S)
    connection.text_factory = methodcaller("decode", "utf-8", "backslashreplace")
    connection.execute("pragma trusted_schema = off")
    return connection


@contextmanager
def _copied(listed: Listed) -> Iterator[sqlite3.Connection]:
    if listed.is_on_disk:
        listed = listed._replace(location=os.path.realpath(listed.location))
    with tempfile.TemporaryDirectory(prefix="runlake-") as folder:
        copy = os.path.join(folder, "copy.db")
        for _ in range(_COPY_ATTEMPTS):
            before = _generation(listed)
            _copy(listed, copy)
            for suffix in _SIDE_FILES:
                Path(copy + suffix).unlink(missing_ok=True)
                with suppress(FileNotFoundError):
                    _copy(side_file(listed, suffix), copy + suffix)
            if _generation(listed) == before:
                break
        else:
            raise Busy("it changed each time it was copied. The next ingest will try again.")
        with closing(_open(copy, "mode=rw")) as connection:
            yield connection


def _copy(listed: Listed, path: str) -> None:
    with open_listed(listed) as source, open(path, "wb") as target:
        shutil.copyfileobj(source, target)


def _generation(listed: Listed) -> tuple[int, int, bytes] | None:
    """Return a value that changes if a write makes a copy in progress inconsistent. Appends to the WAL do no harm.

    Return None for a file that is not on disk.
    """
    if not listed.is_on_disk:
        return None
    status, wal_header = os.stat(listed.location), b""
    with suppress(FileNotFoundError), open(listed.location + "-wal", "rb") as wal:
        wal_header = wal.read(_WAL_HEADER_BYTES)
    return status.st_size, status.st_mtime_ns, wal_header
