"""`runlake notify`."""

from typing import Annotated

import typer

from runlake.cli import options
from runlake.cli.output.terminal import print_table, say, warn
from runlake.errors import UsageError


def notify(
    warehouse: options.Warehouse = None,
    notify: options.Notify = None,
    test: Annotated[bool, typer.Option("--test", help="Send a sample alert to each receiver.")] = False,
) -> None:
    """List who gets which alerts."""
    from runlake.pipelines.alerts.events import Event
    from runlake.pipelines.alerts.messages import message
    from runlake.pipelines.alerts.receivers import VARIABLE, receivers_of
    from runlake.pipelines.settings import read_settings
    from runlake.warehouse.storage.location import resolve

    root = resolve(warehouse)
    receivers = receivers_of(notify or (), read_settings(root).notify)
    if not receivers:
        raise UsageError(f"Nobody gets alerts. Give --notify URL, set {VARIABLE}, or add [notify] to runlake.toml.")
    if not test:
        routes = ((each.name, route) for each in receivers for route in each.routes)
        rows = [(name, " ".join(route.on), " ".join(route.globs) or "all") for name, route in routes]
        print_table(["receiver", "on", "runs"], rows)
        return
    said = "This is only a test. train/loss rose from about 0.42 to 7.9 and has stayed high since step 1,200."
    sample = Event("", "error", "diverged", "test/sample", "diverged at step 1,200", said, "0", 1200)
    problems = [receiver.send(*message([sample], str(root), receiver.fits)) for receiver in receivers]
    for receiver, problem in zip(receivers, problems, strict=True):
        if problem:
            warn(f"Error: The sample was not delivered to {receiver.name}: {problem}.")
        else:
            say(f"Sent a sample to {receiver.name}.")
    raise typer.Exit(int(any(problems)))
