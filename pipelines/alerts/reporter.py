"""Reports the outcome of one load: in the warehouse's status, by alerts and by the heartbeat."""

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING

from runlake.common.redaction import redact_text
from runlake.errors import RunlakeError, TransientWarehouseError, UsageError
from runlake.pipelines.alerts import heartbeat
from runlake.pipelines.alerts.receivers import Receiver, receivers_of, service_at
from runlake.pipelines.discover.walk import stored_path
from runlake.pipelines.model.listing import is_url
from runlake.pipelines.model.report import Report, empty_path_warning
from runlake.pipelines.model.request import Request
from runlake.pipelines.settings import Settings, read_settings
from runlake.warehouse.storage.last_loads import record_load
from runlake.warehouse.storage.location import STATUS, resolve
from runlake.warehouse.storage.manifest import is_warehouse

if TYPE_CHECKING:
    from runlake.pipelines.alerts.outbox import Outbox

_GATES = {"error": ("error",), "warning": ("error", "warning")}
_LOAD_FAILED = "The load failed"
_ERROR_CHARACTERS = 1000


class LoadReporter:
    """Reports one load's outcome. Create it before the load, so that an invalid alert URL is refused early."""

    def __init__(self, request: Request, has_prefect_api: bool = False, has_heartbeat: bool = True) -> None:
        if request.fail_on not in (None, *_GATES):
            raise UsageError(f"--fail-on takes error or warning, not {request.fail_on!r:.40}.")
        self._request, self._root, self._started = request, resolve(request.warehouse), time.time()
        self._heartbeat = heartbeat.heartbeat_url(request.heartbeat) if has_heartbeat else None
        self.settings = Settings()
        """The warehouse's settings, or the defaults if they cannot be read."""
        self._settings_error: RunlakeError | None = None
        try:
            self.settings = read_settings(self._root)
        except RunlakeError as error:
            self._settings_error = error
        notify = self.settings.notify
        self._receivers = receivers_of(request.notify, notify)
        if self._receivers and any(service_at(path) for path in request.paths if is_url(path)):
            raise UsageError("One of the paths is a URL for alerts. Put --notify before each of those.")
        if has_prefect_api:
            self._receivers.append(Receiver("prefect", "Prefect", [notify, *notify.routes]))

    @cached_property
    def _roots(self) -> list[str]:
        return sorted(map(stored_path, self._request.paths))

    @contextmanager
    def failures(self, notice: Callable[[str], None] = lambda message: None) -> Iterator[None]:
        """Wrap a load: if it raises, send an alert, record the failure and re-raise.

        Unreadable settings raise too. `notice` gets any warnings from alerting and recording.
        """
        try:
            if self._settings_error:
                raise self._settings_error
            yield
        except Exception as error:
            said = str(error) if isinstance(error, RunlakeError) else f"{type(error).__name__}: {error}"
            # Each further request to a bucket that is silent would hold up the alert for minutes.
            is_reachable = not (self._root.is_remote and isinstance(error, TransientWarehouseError))
            warnings = self._send_alerts(lambda outbox: self._note_load(outbox, [said]), is_reachable)
            with suppress(RunlakeError):
                if is_reachable and is_warehouse(self._root):
                    # A mistyped path must not be listed as failing for ever.
                    warnings += self._record(dict.fromkeys(self._roots, said), isinstance(error, UsageError))
            for warning in warnings:
                notice(warning)
            raise

    def finish(self, report: Report) -> None:
        """After a load, record its status, send its alerts and call the heartbeat.

        Problems are added to the report's warnings, and findings that trip `fail_on` to its errors.
        """
        emptied = [empty_path_warning(path) for path in report.empty_paths]
        errors = [error for error in report.errors if error not in emptied]

        def note(outbox: "Outbox") -> None:
            from runlake.pipelines.alerts.events import id_of

            self._note_load(outbox, errors)
            for root in self._roots:
                said = [empty_path_warning(root)] if root in report.empty_paths else []
                outbox.note_failure(id_of("empty", root), "A folder of logs is empty", said, [root])
            outbox.note_events(self._roots, self._started)

        report.warnings += self._record(_by_path([*errors, *emptied], self._roots))
        report.warnings += self._send_alerts(note)
        if self._heartbeat and not (errors or emptied) and (problem := heartbeat.call(self._heartbeat)):
            report.warnings.append(f"The heartbeat was not delivered: {problem}.")
        if self._request.fail_on:
            report.errors += self._fail_on_errors(self._request.fail_on)

    def tell_of_incident(self, headline: str, message: str) -> list[str]:
        """Send a one-off alert, which is not tracked as an ongoing failure, and return any warnings."""

        def note(outbox: "Outbox") -> None:
            for errors in [message], []:
                outbox.note_failure("incident", headline, errors, self._roots)

        return self._send_alerts(note)

    def _note_load(self, outbox: "Outbox", errors: Sequence[str]) -> None:
        from runlake.pipelines.alerts.events import id_of

        outbox.note_failure(id_of(self._roots), _LOAD_FAILED, errors, self._roots)

    def _send_alerts(self, note: Callable[["Outbox"], None], is_reachable: bool = True) -> list[str]:
        if not self._receivers:
            return []
        from runlake.pipelines.alerts.outbox import Outbox

        outbox = Outbox(self._root, self._receivers)
        try:
            with outbox.opened(is_reachable):
                try:
                    note(outbox)
                finally:
                    outbox.deliver()
        except Exception as error:
            outbox.warnings.append(f"Alerts were not sent: {error}. The next load tries again.")
        return outbox.warnings

    def _record(self, errors: Mapping[str, str | None], only_known: bool = False) -> list[str]:
        redacted = {path: error and redact_text(error)[:_ERROR_CHARACTERS] for path, error in errors.items()}
        try:
            record_load(self._root, redacted, self._started, time.time(), only_known)
        except (OSError, RunlakeError) as error:
            return [f"{self._root.path(STATUS)} cannot be written, so `runlake status` misses this load: {error}"]
        return []

    def _fail_on_errors(self, severity: str) -> list[str]:
        """Return an error if any run under the load's paths has a finding of at least this severity.

        Otherwise the list is empty. Findings from earlier loads count too, or a failed job would pass when it is run
        again.
        """
        from runlake.pipelines.alerts.events import survey
        from runlake.warehouse.storage.manifest import read_snapshot

        found = survey(read_snapshot(self._root), _GATES[severity], self._roots, self._started)
        names = list(
            dict.fromkeys(f"{each.subject} ({each.kind})" for each in found.events if each.id not in found.elsewhere)
        )
        more = f" and {len(names) - 5:,} more" if names[5:] else ""
        return [f"--fail-on {severity}: {', '.join(names[:5])}{more}. `runlake show RUN` says why."] if names else []


def _by_path(errors: Sequence[str], roots: Sequence[str]) -> dict[str, str | None]:
    """Map each of `roots` to its errors, joined: those that start with its path, and those that name no root.

    A root with no errors maps to None.
    """
    own = {root: [error for error in errors if re.match(f"{re.escape(root)}[/: ]", error)] for root in roots}
    common = [error for error in errors if not any(error in each for each in own.values())]
    return {root: " ".join([*each, *common]) or None for root, each in own.items()}


def prefect_api_is_set() -> bool:
    """Return whether `PREFECT_API_URL` is set. Prefect's profile is not read, as that needs its slow import."""
    return bool(os.environ.get("PREFECT_API_URL"))
