"""Params that differ between two runs whose curves do not."""

from collections.abc import Iterator

from runlake.pipelines.checks.check import Run
from runlake.pipelines.checks.finding import Finding


def find(run: Run) -> Iterator[Finding]:
    if link := next((link for link in run.links if link.kind == "no_effect"), None):
        message = (
            f"The run has the same curves as {link.other}, although {link.reason}. "
            "That had no effect on training: check that the script uses it."
        )
        yield Finding("info", message)
