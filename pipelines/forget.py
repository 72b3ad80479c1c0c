"""Remove runs on purpose."""

from collections.abc import Callable, Sequence
from difflib import get_close_matches

from runlake.errors import UsageError
from runlake.pipelines.driver import AnyPath, open_writer
from runlake.pipelines.ledger import Ledger
from runlake.pipelines.settings import read_settings
from runlake.warehouse.location import resolve
from runlake.warehouse.manifest import read_snapshot


def forget(runs: Sequence[str], warehouse: AnyPath | None, notice: Callable[[str], None]) -> list[str]:
    """Remove the runs with these names or ids, all or none, and return their names."""
    root = resolve(warehouse)
    read_snapshot(root)  # A mistyped warehouse is refused, not created.
    with open_writer(root, read_settings(root), notice) as writer:
        ledger = Ledger(writer)
        live = [run for run in ledger.runs.values() if not run["forgotten"]]
        known = {run["run_id"]: run for run in live} | {run["run"]: run for run in live}
        for name in runs:
            if name not in known:
                raise UsageError(no_such_run(name, [run["run"] for run in live]))
        for name in runs:
            ledger.forget(known[name]["run_id"])
        ledger.commit()
    return list(dict.fromkeys(known[name]["run"] for name in runs))


def no_such_run(name: str, names: Sequence[str]) -> str:
    close = get_close_matches(name, names) or [each for each in names if name.lower() in each.lower()][:3]
    advice = f"Did you mean {' or '.join(map(repr, close))}?" if close else "`runlake runs` lists them."
    return f"There is no run {name!r}. {advice}"
