"""One Delta table's log, read and committed through `deltalake`."""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import pyarrow as pa

from runlake.common import remote
from runlake.errors import ExportError, UsageError
from runlake.schemas.table import Table
from runlake.warehouse.export.delta_parts import DeltaFile, indexed_columns
from runlake.warehouse.export.parquet_files import plain_schema
from runlake.warehouse.storage.store import FileStore

try:
    from deltalake import CommitProperties, DeltaTable, Schema
    from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError
    from deltalake.transaction import AddAction, RemoveAction, create_table_with_add_actions
except ImportError:
    raise UsageError("Exporting to Delta Lake needs deltalake. Install runlake with the `delta` extra.") from None


class DeltaLog:
    """One Delta table's state when this export began. A commit fails if another writer has committed since."""

    def __init__(self, store: FileStore, table: Table) -> None:
        self._store, self._table = store, table
        self._schema = Schema.from_arrow(plain_schema(table, "comment"))
        path = store.path(table.name)
        self._url = quote(path, safe=":/") if store.is_remote else Path(path).as_uri()
        self.version: int | None = None
        self.sizes: dict[str, int] = {}
        """The size of each live file, by name. It is empty if the table's schema is not the expected one."""
        self._has_schema = False
        with self._explained():
            try:
                found = DeltaTable(self._url, storage_options=_storage_options(store))
            except TableNotFoundError:
                return
            self.version, self._has_schema = found.version(), found.schema() == self._schema
            if self._has_schema:
                files = pa.table(found.get_add_actions())
                self.sizes = dict(zip(files["path"].to_pylist(), files["size_bytes"].to_pylist(), strict=True))

    def holds_only(self, names: Collection[str]) -> bool:
        return self._has_schema and self.sizes.keys() == set(names)

    def commit(self, kept: Collection[str], new: Sequence[DeltaFile], note: str) -> int:
        """Commit so that the table holds exactly the `kept` and the `new` files, if needed, and return its version.

        `note` is stored as the commit's `userMetadata`.
        """
        if self.version is not None and not new and self.holds_only(kept):
            return self.version
        now = time.time_ns() // 1_000_000
        added = [AddAction(file.name, file.size, {}, now, True, file.statistics) for file in new]
        removed = [RemoveAction(name, True, now, size, {}) for name, size in self.sizes.items() if name not in kept]
        # A retry on top of another export's commit would add the same runs twice.
        properties = CommitProperties({"userMetadata": note}, max_commit_retries=0)
        with self._explained():
            if self.version is None:
                self._create(added, properties)
                return 0
            # Opened again, since temporary keys may have expired while the files were written.
            table = DeltaTable(self._url, self.version, _storage_options(self._store))
            mode = "append" if kept else "overwrite"
            actions: list[AddAction | RemoveAction] = [*added, *(removed if kept else ())]
            table.create_write_transaction(actions, mode, self._schema, commit_properties=properties)
        return self.version + 1

    def _create(self, added: list[AddAction], properties: CommitProperties) -> None:
        create_table_with_add_actions(
            self._url,
            self._schema,
            added,
            name=self._table.name,
            description=f"One row per {self._table.grain}.",
            # Another program that rewrites the files then records no range of floats either.
            configuration={"delta.dataSkippingStatsColumns": ",".join(indexed_columns(self._table))},
            storage_options=_storage_options(self._store),
            commit_properties=properties,
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        path = self._store.path(self._table.name)
        try:
            yield
        except (DeltaError, OSError) as error:
            if isinstance(error, CommitFailedError) or "table already exists" in str(error):
                raise ExportError(f"Something else wrote to {path} during this export. Export again.") from error
            reason = " ".join(str(error).split()).rstrip(".")
            raise ExportError(
                f"The Delta table {path} could not be updated: {reason}. Check its storage and permissions, and "
                "export again. If its log is damaged, remove that table's folder first."
            ) from error


def _storage_options(store: FileStore) -> dict[str, str] | None:
    """Give deltalake's own S3 client the keys, the endpoint and the limits that runlake's has."""
    if not store.is_remote:
        return None
    from runlake.warehouse.storage.bucket import client_settings

    settings = client_settings()
    return settings | {
        "allow_http": str(settings.get("aws_endpoint_url", "").startswith("http:")).lower(),
        "connect_timeout": f"{round(remote.TIMEOUT_S * 1000)}ms",
        "timeout": f"{round(remote.TIMEOUT_S * 1000)}ms",
        "max_retries": str(remote.ATTEMPTS - 1),
        "backoff_config.init_backoff": f"{max(1, round(remote.FIRST_DELAY_S * 1000))}ms",
        # No attempt starts after this, which is what limits the silent ones.
        "retry_timeout": f"{round(remote.TIMEOUT_S * 1000 * (remote.SILENT_ATTEMPTS - 0.5))}ms",
    }
