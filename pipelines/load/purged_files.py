"""Keep the logs of purged runs out until they change, without storing their paths."""

import hashlib
from collections.abc import Container, Iterable, Mapping

from runlake.pipelines.discover.listing import Listing
from runlake.pipelines.model.rows import Row, to_rows
from runlake.schemas.stored import PURGED_FILES
from runlake.warehouse.storage import parquet
from runlake.warehouse.storage.manifest import Snapshot


def purged_file_rows(files: Iterable[Row], owners: Mapping[str, str]) -> list[Row]:
    """Make rows of `purged_files` from rows of `files`. `owners` has the id of each file's run."""
    return [
        {"path_hash": _hash(file["path"]), "signature": file["signature"], "run_hash": _hash(owners[file["path"]])}
        for file in files
        if file["status"] != "missing" and file["signature"]
    ]


def leave_out_purged(listing: Listing, snapshot: Snapshot, known: Container[str]) -> None:
    """Take the files of purged runs out of the listing. If one has changed, all of that run's files stay in."""
    if not snapshot.files(PURGED_FILES):
        return
    purged = {row["path_hash"]: row for row in to_rows(parquet.read(snapshot, PURGED_FILES))}
    found = {path: row for path in listing.files if path not in known and (row := purged.get(_hash(path)))}
    changed = {row["run_hash"] for path, row in found.items() if row["signature"] != listing.files[path].signature}
    for path, row in found.items():
        if row["run_hash"] not in changed:
            del listing.files[path]
            listing.named.pop(path, None)


def _hash(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()
