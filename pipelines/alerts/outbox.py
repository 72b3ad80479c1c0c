"""Records which alerts each receiver has been sent, and which are still pending.

An event is recorded before it is sent and removed after, so a kill or an outage delays it and never loses it. The
record is a file rather than a table, because a load that cannot commit must be recorded too.
"""

from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import ExitStack, contextmanager, suppress

import msgspec

from runlake.common.redaction import redact_message, redact_name, redact_text
from runlake.errors import RunlakeError, TransientError
from runlake.pipelines.alerts.events import SILENCES, Event, cut, id_of, survey
from runlake.pipelines.alerts.messages import as_text, message
from runlake.pipelines.alerts.receivers import Receiver
from runlake.warehouse.storage.location import ALERTS, ALERTS_LEASE, ALERTS_LOCK
from runlake.warehouse.storage.lock import acquire, leased
from runlake.warehouse.storage.manifest import is_warehouse, read_snapshot
from runlake.warehouse.storage.store import FileStore

_LOCK_WAIT_S = 120


class _ReceiverState(msgspec.Struct, omit_defaults=True):
    """One receiver's state in the warehouse's record of alerts."""

    known: set[str] = set()
    """The ids of the current events that were sent to the receiver or are pending."""
    failing: set[str] = set()
    """The ids of the load failures that were sent or are pending, and have not ended yet."""
    owed: list[Event] = []
    """The events that are pending delivery."""


class _Record(msgspec.Struct, omit_defaults=True):
    receivers: dict[str, _ReceiverState] = {}
    watched: list[str] = []
    surveyed: str = ""
    """A hash of all that the last survey depended on, apart from the time."""
    next_stall: float = 0


class Outbox:
    def __init__(self, root: FileStore, receivers: Sequence[Receiver]) -> None:
        self.warnings: list[str] = []
        self._root, self._receivers = root, receivers
        self._record, self._saved, self._can_save = _Record(), b"", False

    @contextmanager
    def opened(self, is_reachable: bool = True) -> Iterator[None]:
        """Lock and read the record of alerts for the length of the block.

        If the record cannot be read, or the warehouse is known to be down (`is_reachable` is false), events are still
        sent, unrecorded: a repeated alert is better than a lost one.
        """
        with ExitStack() as held:
            try:
                if is_reachable and is_warehouse(self._root):
                    held.enter_context(_locked(self._root, self.warnings.append))
                    with suppress(FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
                        self._saved = self._root.read(ALERTS)
                        self._record = msgspec.json.decode(self._saved, type=_Record)
                    for account in self._record.receivers.values():
                        account.owed = list(map(_redacted, account.owed))
                    self._can_save = True
            except (OSError, TransientError) as error:
                self._note_unrecorded(error)
            yield

    def note_failure(self, failure_id: str, headline: str, errors: Sequence[str], paths: Sequence[str]) -> None:
        """Queue a `load_failed` alert, unless this failure was already reported.

        Empty `errors` mark it as over. `failure_id` identifies the failure across loads, and `paths` are the loaded
        paths that it concerns.
        """
        said = cut(redact_text(" ".join(errors)))
        for receiver, account in self._accounts():
            if not errors:
                account.failing.discard(failure_id)
            elif failure_id not in account.failing and receiver.wants("load_failed", ""):
                account.failing.add(failure_id)
                about = "load_failed", "load_failed", "", headline, said
                account.owed.append(Event(failure_id, *about, paths=tuple(paths)))

    def note_events(self, roots: Sequence[str], started: float) -> None:
        record, snapshot = self._record, read_snapshot(self._root)
        routes = [(each.id, route.on, route.runs) for each in self._receivers for route in each.routes]
        basis = id_of(snapshot.number, snapshot.manifest.committed_at, roots, routes)
        if basis == record.surveyed and started <= record.next_stall:
            return
        found = survey(snapshot, {event for _, on, _ in routes for event in on}, roots, started, record.watched)
        record.surveyed, record.watched, record.next_stall = basis, found.watched, min(found.next_stall, 1e18)
        for receiver, account in self._accounts():
            earlier, account.known = account.known, set()
            for event in found.events:
                # Only a load that has looked at a run's logs can tell that it is silent.
                is_unsure = event.event in SILENCES and event.id in found.elsewhere and event.id not in earlier
                if receiver.wants(event.event, event.subject) and not is_unsure and event.id not in account.known:
                    account.known.add(event.id)
                    account.owed += [] if event.id in earlier else [event]

    def drop(self, is_dropped: Callable[[Event], bool], run_ids: Set[str]) -> None:
        """Remove every receiver's pending events that `is_dropped` accepts, and stop watching the runs `run_ids`."""
        for account in self._record.receivers.values():
            account.owed = [event for event in account.owed if not is_dropped(event)]
        self._record.watched = [run_id for run_id in self._record.watched if run_id not in run_ids]
        self._save()

    def deliver(self) -> None:
        self._save()
        for receiver, account in self._accounts():
            if not account.owed:
                continue
            if problem := self._send(receiver, account.owed):
                self.warnings.append(
                    f"Alerts were not delivered to {receiver.name}: {problem}. The next load sends them again."
                )
            else:
                account.owed = []
                self._save()

    def _send(self, receiver: Receiver, events: Sequence[Event]) -> str | None:
        if receiver.service:
            return receiver.send(*message(events, str(self._root), receiver.fits))
        from runlake.pipelines.runners.prefect.events import emit

        own = {"warehouse": str(self._root)}
        return emit([msgspec.structs.asdict(each) | own | {"text": as_text(each, str(self._root))} for each in events])

    def _accounts(self) -> list[tuple[Receiver, _ReceiverState]]:
        return [(each, self._record.receivers.setdefault(each.id, _ReceiverState())) for each in self._receivers]

    def _save(self) -> None:
        content = msgspec.json.encode(self._record, order="deterministic")
        if self._can_save and content != self._saved:
            try:
                self._root.replace(ALERTS, content)
                self._saved = content
            except (OSError, TransientError) as error:
                self._can_save = False
                self._note_unrecorded(error)

    def _note_unrecorded(self, error: OSError | TransientError) -> None:
        reason = error.strerror if isinstance(error, OSError) else "its storage does not answer"
        self.warnings.append(
            f"{self._root.path(ALERTS)} cannot be read or written ({reason}), so alerts may repeat. "
            "Check the warehouse's storage and permissions."
        )


def _redacted(event: Event) -> Event:
    """Redact a pending event again, since an earlier release may have recorded it with a secret."""
    is_finding = event.kind != event.event
    return msgspec.structs.replace(
        event,
        subject=redact_name(event.subject),
        message=(redact_message if is_finding else redact_text)(event.message),
        paths=tuple(map(redact_name, event.paths)),
    )


@contextmanager
def _locked(root: FileStore, notify: Callable[[str], None]) -> Iterator[None]:
    """Hold the alerts lock, so that two loads that end together do not both send the pending alerts."""
    lock = root.prepare(ALERTS_LOCK)
    if lock and not acquire(lock, _LOCK_WAIT_S):
        raise RunlakeError(f"another load has been sending alerts for more than {_LOCK_WAIT_S} s")
    with ExitStack() as held:
        if lock and lock.is_locked:
            held.callback(lock.release)
        else:
            held.enter_context(leased(root, ALERTS_LEASE, _LOCK_WAIT_S, notify))
        yield
