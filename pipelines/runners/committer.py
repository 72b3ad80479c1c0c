"""The stages that run in the committing process, before and after the workers' stages in `stages.py`.

Each can be called again after a transient error.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from runlake.pipelines.discover import walk
from runlake.pipelines.discover.batches import RunFolder
from runlake.pipelines.discover.listing import Listing
from runlake.pipelines.discover.plan import changed_folders
from runlake.pipelines.extract.registry import FORMATS
from runlake.pipelines.load.state import LoadState
from runlake.pipelines.model.report import Report
from runlake.warehouse.writer import Writer

if TYPE_CHECKING:
    from runlake.warehouse.export import Exported


def discover(paths: Sequence[str], exclude: Sequence[str]) -> Listing:
    """List the files that may be logs, without opening any."""
    return walk.discover(paths, FORMATS, exclude)


def plan(listing: Listing, state: LoadState) -> list[RunFolder]:
    """Find the run folders that have changed, each with its stored files and runs."""
    folders = changed_folders(listing, state.settings, state.files, lambda: state.rows.before.values())
    for folder in folders:
        folder.composed = state.rows.composed_before(folder.segments)
    return folders


def commit(state: LoadState) -> Report:
    """Publish what the workers have written, and report what the load has changed so far."""
    return state.commit()


def sql_checks(writer: Writer, state: LoadState) -> list[str]:
    """Run the user's `checks/*.sql`, and return a warning for each that is broken."""
    from runlake.pipelines.load.sql_checks import run_sql_checks

    return run_sql_checks(writer, state.settings.checks.timeout_s, state.started_at)


def export(report: Report, destination: str, notice: Callable[[str], None]) -> Exported:
    """Bring a destination up to date with the warehouse that was loaded."""
    from runlake.warehouse import export

    return export.export(report.warehouse, destination, notify=notice)
