"""Remove purged runs from the records of alerts and of last loads."""

from runlake.errors import WarehouseError
from runlake.pipelines.alerts.events import Event
from runlake.pipelines.alerts.outbox import Outbox
from runlake.pipelines.load.traces import Traces
from runlake.warehouse.storage.last_loads import drop_last_loads, read_last_loads
from runlake.warehouse.storage.location import ALERTS
from runlake.warehouse.storage.store import FileStore, writing


def purge_alerts(root: FileStore, traces: Traces) -> None:
    """Drop the undelivered alerts and the rows of `last_loads` that concern or name the runs or files in `traces`."""
    # A short name such as `a` is in any sentence, so only a name with a folder is looked for in messages.
    mentions = {*traces.folders, *traces.files, *(run["run"] for run in traces.runs if "/" in run["run"])}

    loads = read_last_loads(root)
    with writing(root):
        named = (
            each for each in loads if traces.covers(each.path) or any(map((each.error or "").__contains__, mentions))
        )
        drop_last_loads(root, [each.path for each in named])
    if ALERTS not in root.entries():
        return

    def is_purged(event: Event) -> bool:
        is_about = event.run_id in traces.ids or any(map(traces.covers, (event.subject, *event.paths)))
        return is_about or any(each in event.message for each in mentions)

    outbox = Outbox(root, [])
    with outbox.opened():
        outbox.drop(is_purged, traces.ids)
    if outbox.warnings:
        raise WarehouseError(f"{root.path(ALERTS)} may name these runs and cannot be written. Check its permissions.")
