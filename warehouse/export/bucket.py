"""Export to a bucket: the files of a Parquet folder, written locally and then uploaded one by one."""

import tempfile
from pathlib import Path

import msgspec

from runlake.errors import ExportError, WarehouseError
from runlake.schemas.published import PUBLISHED
from runlake.warehouse.export.folder import write_tables
from runlake.warehouse.export.job import Exported, Fingerprint, Job, fingerprint_of
from runlake.warehouse.export.source import SnapshotReader
from runlake.warehouse.storage.bucket import Bucket
from runlake.warehouse.storage.location import EXPORT_MARKER
from runlake.warehouse.storage.provisional import read_held_snapshot


class _BucketMarker(msgspec.Struct):
    """The file that describes an export in a bucket.

    It is that of a folder export plus `etags`, so that an export can be copied either way.
    """

    fingerprint: Fingerprint = msgspec.field(name="stamp")
    sizes: dict[str, int]
    etags: dict[str, str] | None = None
    """None until all files are uploaded."""


def export_bucket(job: Job, bucket: Bucket) -> Exported:
    snapshot = read_held_snapshot(job.root)
    fingerprint = fingerprint_of(snapshot)
    try:
        found = _etags(bucket)
        previous = _previous_export(bucket, found)
        if previous and job.is_current(str(bucket), previous.fingerprint, fingerprint) and previous.etags == found:
            return Exported(str(bucket), changed=False)
        with tempfile.TemporaryDirectory(prefix="runlake-") as folder, SnapshotReader(snapshot) as source:
            runs, points = source.totals()
            write_tables(source, Path(folder))
            files = {key: Path(folder, key) for key in (f"{name}/{name}.parquet" for name in PUBLISHED)}
            marker = _BucketMarker(fingerprint, {key: file.stat().st_size for key, file in files.items()})
            if refused := bucket.delete(found.keys() - files.keys()):
                raise WarehouseError(bucket.describe_refusal(refused))
            # Write the marker first, so that after an interruption the next export recognises these files.
            bucket.replace(EXPORT_MARKER, msgspec.json.encode(marker))
            marker.etags = {key: bucket.upload(key, file) for key, file in files.items()}
        bucket.replace(EXPORT_MARKER, msgspec.json.encode(marker))
        if _etags(bucket) != marker.etags:
            raise ExportError(
                f"Something else wrote to {bucket} during this export, so its tables may disagree. Export again."
            )
    except (OSError, WarehouseError) as error:
        raise ExportError(f"The export to {bucket} did not finish. {error}") from error
    return Exported(str(bucket), True, runs, points)


def _etags(bucket: Bucket) -> dict[str, str]:
    return {key: etag for key, etag in bucket.etags().items() if key != EXPORT_MARKER}


def _previous_export(bucket: Bucket, found: dict[str, str]) -> _BucketMarker | None:
    """Return the marker of the export in the bucket, or None if it is empty.

    Raise if it holds other files. `found` has the ETag of each object under the prefix, by key.
    """
    try:
        marker = msgspec.json.decode(bucket.read(EXPORT_MARKER), type=_BucketMarker)
    except (FileNotFoundError, ValueError, msgspec.DecodeError):
        marker = None
    if unexpected := sorted(found.keys() - (marker.sizes if marker else ())):
        raise ExportError(
            f"{bucket.path(unexpected[0])} is not part of an earlier export, so {bucket} was left as it is. "
            "Name a new or empty prefix."
        )
    return marker
