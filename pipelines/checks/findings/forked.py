"""A run that began from another's checkpoint, and is not simply that run going on."""

from collections.abc import Iterator

from runlake.pipelines.checks.check import Run
from runlake.pipelines.checks.finding import Finding


def find(run: Run) -> Iterator[Finding]:
    if link := next((link for link in run.links if link.kind == "fork"), None):
        message = f"The run is a fork of {link.other}: {link.reason}. Its earlier points are that run's."
        yield Finding("info", message, step=link.step)
