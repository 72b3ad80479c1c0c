"""The errors that runlake raises. Each message says what failed, where, and what to do."""

import re


class RunlakeError(Exception):
    """The base of every error that runlake raises on purpose."""

    exit_code = 1


class UsageError(RunlakeError):
    """A path, argument or setting is wrong."""

    exit_code = 2


class WarehouseError(RunlakeError):
    """The warehouse is missing, damaged, too new or cannot be written."""


class LockTimeoutError(RunlakeError):
    """Another writer held the warehouse for longer than this one would wait."""

    exit_code = 75


class ConflictError(LockTimeoutError):
    """Another writer committed first, on storage that has no lock to make writers take turns."""


class ExportError(RunlakeError):
    """An export failed. The warehouse is as it was."""


class TransientError(RunlakeError):
    """Storage or a worker failed in a way that may be temporary, so the work is worth retrying."""


class TransientWarehouseError(WarehouseError, TransientError):
    """The warehouse's storage failed in a way that may be temporary, such as a network file system's timeout."""


def raise_if_from_bucket(error: Exception) -> None:
    """If a DuckDB error wraps one of runlake's errors from reading a bucket, raise that error again. Otherwise return.

    DuckDB reads buckets through runlake's Python code, and keeps only the text of the exceptions raised there.
    """
    if found := re.search(r"\b(Damage|Warehouse|TransientWarehouse)Error: (s3://.*)", str(error)):
        raise (TransientWarehouseError if found[1] == "TransientWarehouse" else WarehouseError)(found[2]) from None
