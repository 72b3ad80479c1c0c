"""Alerts around one load. Without receivers it imports and reads nothing."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from runlake.errors import RunlakeError, UsageError
from runlake.pipelines.alerts.receivers import Receiver, receivers_of, service_at
from runlake.pipelines.discover.walk import stored_path
from runlake.pipelines.model.listing import is_url
from runlake.pipelines.model.report import Report
from runlake.pipelines.settings import NotifySettings, read_settings
from runlake.warehouse.storage.location import Warehouse, resolve

_GATES = {"error": ("error",), "warning": ("error", "warning")}
_REPORTED = "_runlake_reported"


class Watch:
    """Making one refuses a mistyped URL, so make it before the load."""

    def __init__(
        self,
        paths: Sequence[str],
        warehouse: Warehouse,
        notify: Sequence[str] = (),
        fail_on: str | None = None,
        has_prefect_api: bool = False,
    ) -> None:
        if fail_on not in (None, *_GATES):
            raise UsageError(f"--fail-on takes error or warning, not {fail_on!r:.40}.")
        self._paths, self._root, self._fail_on, self._started = paths, resolve(warehouse), fail_on, time.time()
        settings = NotifySettings()
        # The load will fail on these too, and the other receivers are then told so.
        with suppress(RunlakeError):
            settings = read_settings(self._root).notify
        self._receivers = receivers_of(notify, settings)
        if self._receivers and any(service_at(path) for path in paths if is_url(path)):
            raise UsageError("One of the paths is a URL for alerts. Put --notify before each of those.")
        if has_prefect_api:
            self._receivers.append(Receiver("prefect", "Prefect", [settings, *settings.routes]))

    @contextmanager
    def failures(self, notice: Callable[[str], None] = lambda message: None) -> Iterator[None]:
        """Tell of an error that ends the load, unless a block within this one has."""
        try:
            yield
        except Exception as error:
            if self._receivers and not hasattr(error, _REPORTED):
                setattr(error, _REPORTED, True)
                said = str(error) if isinstance(error, RunlakeError) else f"{type(error).__name__}: {error}"
                for warning in self._tell([said], is_committed=False):
                    notice(warning)
            raise

    def finish(self, report: Report) -> None:
        """Tell of what the load left, and apply `fail_on`."""
        if self._receivers:
            report.warnings += self._tell(report.errors, is_committed=True)
        if self._fail_on:
            report.errors += self._gate(self._fail_on)

    def _tell(self, errors: Sequence[str], is_committed: bool) -> list[str]:
        from runlake.pipelines.alerts.outbox import Outbox

        outbox, roots = Outbox(self._root, self._receivers), sorted(map(stored_path, self._paths))
        try:
            with outbox.opened():
                outbox.note_load(roots, errors)
                try:
                    if is_committed:
                        outbox.note_events(roots, self._started)
                finally:
                    outbox.deliver()
        except Exception as error:
            outbox.warnings.append(f"Alerts wait for the next load: {error}.")
        return outbox.warnings

    def _gate(self, severity: str) -> list[str]:
        """As with `strict`, old findings count too. Otherwise a job would pass when it is run again."""
        from runlake.pipelines.alerts.events import survey
        from runlake.warehouse.storage.manifest import read_snapshot

        found = survey(read_snapshot(self._root), _GATES[severity], list(map(stored_path, self._paths)), self._started)
        names = list(
            dict.fromkeys(f"{each.subject} ({each.kind})" for each in found.events if each.id not in found.elsewhere)
        )
        more = f" and {len(names) - 5:,} more" if names[5:] else ""
        return [f"--fail-on {severity}: {', '.join(names[:5])}{more}. `runlake show RUN` says why."] if names else []


def prefect_api_is_set() -> bool:
    """Outside a flow only the variable counts: reading Prefect's profile would take its slow import."""
    return bool(os.environ.get("PREFECT_API_URL"))
