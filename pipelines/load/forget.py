"""`forget`: selects runs by name, id or glob, and removes them from the tables."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from runlake.common.redaction import redact_name
from runlake.errors import UsageError
from runlake.pipelines.load.state import LoadState
from runlake.pipelines.model.rows import Row, to_rows
from runlake.pipelines.settings import Settings
from runlake.schemas.stored import RUNS
from runlake.warehouse.storage import parquet
from runlake.warehouse.storage.manifest import Snapshot
from runlake.warehouse.writer import Writer


class Selection(NamedTuple):
    runs: list[Row]
    """The `run_id`, `run`, `path`, `points` and `forgotten` of each."""
    used_glob: bool


def select_runs(snapshot: Snapshot, given: Sequence[str], with_forgotten: bool) -> Selection:
    """Find the runs with these names or ids, or whose names match these globs.

    Raise if one matches no run. `with_forgotten` also searches the runs that were already forgotten.
    """
    columns = "run_id", "run", "path", "points", "forgotten", "aliases"
    stored = sorted(to_rows(parquet.read(snapshot, RUNS, columns=columns)), key=lambda run: run["run"])
    runs = [run for run in stored if with_forgotten or not run["forgotten"]]
    known: dict[str, list[Row]] = {}
    for column in ("aliases", "run_id", "run"):
        # A forgotten run can share its name with a later one.
        named: dict[str, list[Row]] = {}
        for run in runs:
            for name in run[column] or () if column == "aliases" else [run[column]]:
                named.setdefault(name, []).append(run)
        known |= named
    chosen, used_glob = [], False
    for name in given:
        # A run's own name may have a `[` or a `*` in it, and is then no glob.
        if found := known.get(name) or known.get(redact_name(name)):
            chosen += found
        elif not re.search(r"[*?\[]", name):
            from runlake.warehouse.query.overview import no_such_run

            raise no_such_run(name, [run["run"] for run in runs])
        elif found := [run for run in runs if fnmatchcase(run["run"], name)]:
            chosen, used_glob = chosen + found, True
        else:
            raise UsageError(f"No run's name matches {name!r}. Nothing was removed. `runlake runs` lists them.")
    return Selection(list({run["run_id"]: run for run in chosen}.values()), used_glob)


def forget_runs(writer: Writer, settings: Settings, run_ids: Sequence[str]) -> None:
    """Remove the runs from every published table in one commit, and link the runs that were tied to them again."""
    present = set(parquet.read(writer.snapshot, RUNS, columns=["run_id"])[0].to_pylist())
    if not present.issuperset(run_ids):
        raise UsageError("A load has changed these runs in the meantime. Nothing was removed. Try again.")
    state = LoadState(writer, settings)
    for run_id in run_ids:
        state.forget(run_id)
    state.commit()
