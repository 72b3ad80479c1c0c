"""`runlake.duckdb`: the views of the newest snapshot, for any DuckDB client. It is never changed in place."""

import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from runlake.schemas.published import PUBLISHED
from runlake.warehouse.query import definitions
from runlake.warehouse.storage.location import CATALOG, CATALOG_BUILD_INFO, USER_VIEWS
from runlake.warehouse.storage.manifest import Snapshot, checksum
from runlake.warehouse.storage.store import FileStore

_WRITE_AHEAD_LOG = f"{CATALOG}.wal"


class _BuildInfo(msgspec.Struct):
    """What the catalog, `runlake.duckdb`, was built from.

    It lets a load see that the catalog is current without starting DuckDB.
    """

    inputs: str
    file: str
    broken_views: list[str]


def refresh_catalog(snapshot: Snapshot, notify: Callable[[str], None]) -> bool:
    """Rebuild `runlake.duckdb` for the snapshot unless it is up to date.

    Return False if it could not be replaced. `notify` gets that failure, and a message for each of the user's views
    that is broken.
    """
    root, inputs = snapshot.root, _inputs(snapshot)
    built, entries = _read_build_info(root), root.entries()
    if not built or (built.inputs, built.file) != (inputs, entries.get(CATALOG)) or _WRITE_AHEAD_LOG in entries:
        content, broken = _build(snapshot)
        try:
            # A client that wrote to the old catalog leaves a log, with which the new one would not open.
            root.delete(entries.keys() & {_WRITE_AHEAD_LOG})
            root.replace(CATALOG, content)
        except PermissionError as error:
            # Windows will not replace a file that a client has open, and no reader may block a load.
            advice = "Close its clients, then ingest again."
            notify(f"{root.path(CATALOG)} still shows an earlier load: {error.strerror}. {advice}")
            return False
        built = _BuildInfo(inputs, root.entries()[CATALOG], broken)
        root.replace(CATALOG_BUILD_INFO, msgspec.json.encode(built))
    for message in built.broken_views:
        notify(message)
    return True


def broken_views(root: FileStore) -> list[str]:
    """Return an error message for each of the user's views that failed when the catalog was last built."""
    return built.broken_views if (built := _read_build_info(root)) else []


def _build(snapshot: Snapshot) -> tuple[bytes, list[str]]:
    """Build `runlake.duckdb`, and return its bytes and an error message for each of the user's views that failed."""
    import duckdb

    from runlake.warehouse.query.connection import open_duckdb

    # Not in the warehouse: DuckDB needs file locks, and cannot write to a path with `?` or a backslash in it.
    with tempfile.TemporaryDirectory(prefix="runlake-") as folder:
        path = Path(folder, CATALOG)
        try:
            with open_duckdb(snapshot) as connection:
                # The DuckDB 1.x that BI drivers embed cannot open a file in a later storage version.
                connection.execute(f"attach {definitions.literal(str(path))} as runlake (storage_version 'v1.0.0')")
                connection.execute("use runlake; begin")
                definitions.define_published(connection, snapshot)
                definitions.define_last_loads(connection, snapshot, is_live=True)
                definitions.describe_published(connection)
                connection.commit()
                broken = definitions.define_user_views(connection, definitions.read_scripts(snapshot.root, USER_VIEWS))
                connection.execute("checkpoint runlake")
        except duckdb.Error as error:
            raise OSError(str(error)) from error
        return path.read_bytes(), broken


def _inputs(snapshot: Snapshot) -> str:
    built_in = [path.read_bytes() for path in sorted(definitions.BUILT_IN.glob("*.sql"))]
    inputs = str(snapshot.root), snapshot.manifest.live, PUBLISHED, built_in, snapshot.root.scripts(USER_VIEWS)
    return checksum(ascii(inputs).encode())


def _read_build_info(root: FileStore) -> _BuildInfo | None:
    with suppress(OSError, ValueError, msgspec.DecodeError):
        return msgspec.json.decode(root.read(CATALOG_BUILD_INFO), type=_BuildInfo)
    return None
