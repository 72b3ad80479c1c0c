"""Notice changes to listed logs by polling their sizes and times: often for live runs, and seldom for the rest.

File events are not used, since they miss what other machines write to shared storage.
"""

import os
import time
from collections.abc import Iterable
from dataclasses import dataclass

from runlake.pipelines.discover.listing import Listing
from runlake.pipelines.discover.overlap import overlapped
from runlake.pipelines.discover.sources import signature_of

LIVE_FOR_S = 3600
"""A path that changed within this time is likely to change again."""
_MOST_LIVE = 200
_TIME_RESOLUTION_S = 2


@dataclass
class _PollGroup:
    """Paths that are polled together."""

    paths: list[str]
    rest: int
    """The pause after a poll, as a multiple of the time that the poll took."""
    due_at: float = 0
    last_poll_s: float = 0

    def schedule_next_poll(self, started: float) -> None:
        # The shorter of two polls counts, so that one interruption by the system does not delay the next by seconds.
        took = time.monotonic() - started
        self.due_at, self.last_poll_s = started + self.rest * min(took, self.last_poll_s), took


class ChangePoller:
    def __init__(self) -> None:
        self._signatures: dict[str, str] = {}
        self._changed_at: dict[str, float] = {}
        self._live, self._other_logs, self._others = _PollGroup([], 100), _PollGroup([], 200), _PollGroup([], 400)

    def follow(self, listing: Listing, listed_at: float, also: Iterable[str]) -> None:
        """Set the paths to poll: the listing's logs, folders and checkpoints, and those in `also`.

        `listed_at` is when the listing began. A new path that changed around then is reported by the next poll.
        """
        files = [listed.container for listed in listing.files.values()]
        logs = {listed.location: listed.signature for listed in files if not listed.journal}
        journals = (
            listed.location + suffix
            for listed in files
            for format in listing.formats.values()
            if format.journal and format.may_hold(listed.path)
            for suffix in ("", format.journal)
        )
        saved = (listed.container.location for parts in listing.saved.values() for listed in parts)
        self._other_logs.paths = list(dict.fromkeys([*logs, *journals, *also]))
        self._others.paths = list(dict.fromkeys([*listing.folders, *saved]))
        known = self._signatures | logs
        changed_at = self._changed_at | {listed.location: listed.modified for listed in files}
        paths = [*self._other_logs.paths, *self._others.paths]
        new = [path for path in paths if path not in known]
        for path, status in zip(new, overlapped(_status, new), strict=True):
            changed_at[path] = status.st_mtime if status else 0
            # What changed during the listing may be missing from it, so the next poll is made to report it.
            is_recent = changed_at[path] > listed_at - _TIME_RESOLUTION_S
            known[path] = signature_of(status) if status and not is_recent else ""
        self._signatures = {path: known[path] for path in paths}
        self._changed_at = {path: changed_at[path] for path in paths}
        self._choose_live_paths()

    def poll(self) -> set[str]:
        """Poll the groups of paths that are due, and return the paths that have changed since their last poll."""
        changed = set()
        for group in self._live, self._other_logs, self._others:
            if (started := time.monotonic()) < group.due_at:
                continue
            for path, status in zip(group.paths, overlapped(_status, group.paths), strict=True):
                if (signature := signature_of(status) if status else "") != self._signatures[path]:
                    self._signatures[path], self._changed_at[path] = signature, time.time()
                    changed.add(path)
            group.schedule_next_poll(started)
        if not changed.issubset(self._live.paths):
            self._choose_live_paths()
        return changed

    def _choose_live_paths(self) -> None:
        """Choose the paths to poll most often: recently changed logs, and their folders, where new runs appear."""
        since = time.time() - LIVE_FOR_S
        recent = sorted((path for path, at in self._changed_at.items() if at > since), key=self._changed_at.__getitem__)
        live: dict[str, None] = {}
        for path in recent[-_MOST_LIVE:]:
            while path in self._signatures and path not in live:
                live[path], path = None, os.path.dirname(path)
        self._live.paths = list(live)


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except OSError:
        return None
