"""Work out which ids, files and folders in a warehouse belong to the runs that are to be purged."""

from collections.abc import Collection, Iterable, Iterator, Set
from dataclasses import dataclass

from runlake.pipelines.model.layout import is_within, parent
from runlake.pipelines.model.rows import Row, to_rows
from runlake.schemas.stored import BENCHMARKS, BY_KEY, FILES, RUNS, STORED
from runlake.warehouse.query.connection import open_duckdb
from runlake.warehouse.query.definitions import expand_sql, literal, stored_rows
from runlake.warehouse.storage import parquet
from runlake.warehouse.storage.manifest import Snapshot

RUN_LISTS = [table for table in BY_KEY if {"run_id", "revision", "files"} <= set(table.names)]
"""`runs`, and the tables of the segments that runs are made from."""


@dataclass(frozen=True)
class Traces:
    """Everything in a warehouse that belongs to the runs which are to be purged."""

    runs: list[Row]
    """The rows of the runs and of their segments."""
    ids: Set[str]
    """The ids that they have or had."""
    files: dict[str, str]
    """Their logs, sidecars and benchmark results that no other run needs, each with the id of its run."""
    shared_files: Set[str]
    """Their files that other runs came from too."""
    folders: Set[str]
    """The outermost folders that hold them and no other run."""

    def covers(self, path: str) -> bool:
        """Tell whether the path is a file of the runs to be purged, or lies in one of their folders."""
        return path in self.files or not self.folders.isdisjoint(_upwards(path))


def find_traces(snapshot: Snapshot, run_ids: Collection[str]) -> Traces:
    rows = [row for table in RUN_LISTS for row in to_rows(parquet.read(snapshot, table))]
    chosen = set(run_ids)
    runs = [row for row in rows if row["run_id"] in chosen or row["merged_into"] in chosen]
    ids = {run["run_id"] for run in runs}
    others = [row for row in rows if row["run_id"] not in ids]
    results = _results(snapshot, ids)
    needed = {path for run in others for path in run["files"]}
    needed |= {path for path, owner in results.items() if owner and owner not in ids}
    occupied = {each for path in (*needed, *(run["path"] for run in others)) for each in _upwards(path)}

    owners = {place: run["merged_into"] or run["run_id"] for run in runs for place in _places(run)}
    own_places = {place: owner for place, owner in owners.items() if place not in occupied}
    own_places |= {path: owner for path, owner in results.items() if owner and owner in ids}
    files = {
        path: owner
        for path in parquet.read(snapshot, FILES, columns=["path"])[0].to_pylist()
        if path not in needed and (owner := next(filter(None, map(own_places.get, _upwards(path))), None))
    }
    folders = {
        folder
        for run in runs
        for place in _places(run)
        for folder in _upwards(place)
        if folder not in occupied and (folder == place or is_within(folder, run["root"]))
    }
    former_ids = {alias for run in runs for alias in run["aliases"] or ()} - {run["run_id"] for run in others}
    return Traces(runs, ids | former_ids, files, needed & owners.keys(), folders)


def _places(run: Row) -> Iterable[str]:
    return run["path"], *run["files"], *(run["former_paths"] or ())


def _upwards(path: str) -> Iterator[str]:
    """Yield the path and each folder above it."""
    while path:
        yield path
        path = parent(path)


def _results(snapshot: Snapshot, ids: Set[str]) -> dict[str, str | None]:
    """Map each benchmark results file to the id of the run that it scores, or None. Forgotten runs in `ids` count."""
    if not snapshot.files(BENCHMARKS):
        return {}

    def stored(table: str) -> str:
        rows = stored_rows(snapshot, STORED[table])
        if table != RUNS.name:
            return rows
        # The view ties no scores to a forgotten run, which can be purged too.
        chosen = ", ".join(map(literal, ids))
        return f"(select * replace (forgotten and run_id not in ({chosen}) as forgotten) from {rows})"

    # The view shows one of several copies of a file.
    sql = """
        select distinct copy.path, scores.run_id
        from published.benchmarks as scores
        join stored.files as shown on shown.path = scores.path
        join stored.files as copy on copy.digest = shown.digest
    """
    with open_duckdb(snapshot) as connection:
        return dict(connection.execute(expand_sql(sql, stored)).fetchall())
