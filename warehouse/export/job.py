"""An export's options and result, and the fingerprint that tells whether a destination is up to date."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import msgspec

from runlake.errors import ExportError
from runlake.schemas.published import PUBLISHED
from runlake.warehouse.query import definitions
from runlake.warehouse.query.connection import open_duckdb
from runlake.warehouse.storage.manifest import Snapshot, checksum
from runlake.warehouse.storage.store import FileStore

WAIT_S = 600
"""How long an export waits for another to the same destination."""


@dataclass(frozen=True)
class Exported:
    destination: str
    """The destination's path or URL, without its password."""
    changed: bool
    """False if the destination was current already."""
    runs: int = 0
    """How many runs were written, with their points."""
    points: int = 0
    removed: int = 0
    """How many runs were deleted from PostgreSQL or from Delta tables."""


class Fingerprint(msgspec.Struct, frozen=True):
    """Identifies the exported snapshot. It is stored at the destination, in the same atomic step as the tables."""

    warehouse_id: str
    layout: str
    """Hash of the tables' definitions, which a new release may change."""
    content: str
    """Hash of the data files and the runs' states. Not the commit's number, which a restored warehouse uses again."""


@dataclass(frozen=True)
class Job:
    root: FileStore
    replace: bool
    notify: Callable[[str], None]

    def is_current(self, destination: str, previous: Fingerprint | None, fingerprint: Fingerprint) -> bool:
        """Return whether the destination already holds this snapshot.

        Raise if it holds another warehouse's export. `previous` is the fingerprint at the destination, if any, and
        `fingerprint` that of the snapshot to export.
        """
        if self.replace or previous is None:
            return False
        if previous.warehouse_id != fingerprint.warehouse_id:
            raise ExportError(
                f"{destination} holds the export of another warehouse, not {self.root}, and was left as it is. "
                "Export elsewhere, or overwrite it once with `runlake export --replace`."
            )
        return previous == fingerprint


def fingerprint_of(snapshot: Snapshot, user_views: Iterable[definitions.Script] = ()) -> Fingerprint:
    built_in = [(path.name, path.read_bytes()) for path in sorted(definitions.BUILT_IN.glob("*.sql"))]
    # An upgrade changes rows under the same revisions, so an export from before it must be written anew.
    awaits_upgrade = any(file.is_outdated for file in snapshot.manifest.live)
    layout = PUBLISHED, built_in, [(script.name, script.text) for script in user_views], awaits_upgrade
    content = sorted((file.table, file.checksum) for file in snapshot.manifest.live), _live_runs(snapshot)
    return Fingerprint(
        snapshot.manifest.warehouse_id, checksum(ascii(layout).encode()), checksum(ascii(content).encode())
    )


def _live_runs(snapshot: Snapshot) -> list[tuple[str, str]]:
    """Return the id and state of each running or stalled run. These change with time alone, outdating an export."""
    sql = "select run_id, state from published.runs where state in ('running', 'stalled') order by run_id"
    with open_duckdb(snapshot) as connection:
        return connection.execute(definitions.for_snapshot(snapshot, sql)).fetchall()
