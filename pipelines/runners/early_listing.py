"""List local folders on a second core, while the command imports its libraries and reads the warehouse."""

import multiprocessing
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import cast

from runlake.pipelines.discover.listing import Listing
from runlake.pipelines.discover.walk import discover
from runlake.pipelines.extract.registry import FORMATS
from runlake.pipelines.model.listing import Listed, is_url

_PATIENCE_S = 0.04
"""How long to wait for the listing before other work begins. That work is wasted if nothing has changed."""


class EarlyListing:
    """A listing that runs in a forked process. Start it before taking the writer's lock, which a fork would inherit."""

    def __init__(self, paths: Sequence[str], excludes: Sequence[str]) -> None:
        self._started = time.time()
        self._reader, self._writer = multiprocessing.Pipe(duplex=False)
        self._process = multiprocessing.get_context("fork").Process(
            target=self._list, args=(paths, excludes), daemon=True
        )
        self._process.start()
        self._writer.close()

    @staticmethod
    def start(paths: Sequence[str], excludes: Sequence[str]) -> "EarlyListing | None":
        """Start listing `paths` in the background. Return None for URLs, or if this process cannot fork safely."""
        if sys.platform == "linux" and threading.active_count() == 1 and not any(map(is_url, paths)):
            with suppress(OSError):
                return EarlyListing(paths, excludes)
        return None

    def result(self, last_commit: float, meanwhile: Iterable[Callable[[], object]]) -> Listing | None:
        """Wait for the listing and return it, calling the functions in `meanwhile` for as long as it is not ready.

        Return None if the listing failed, or if it began before the time `last_commit`: the load that committed then
        may have seen newer files.
        """
        try:
            if last_commit > self._started:
                return None
            for work in meanwhile:
                if self._reader.poll(_PATIENCE_S if last_commit else 0):
                    break
                work()
            listing, files = cast(tuple[Listing, list[Listed]], self._reader.recv())
            listing.files = {each[0]: Listed._make(each) for each in files}
        except EOFError:
            return None
        finally:
            self._process.kill()
            self._process.join()
            self._reader.close()
        return listing

    def _list(self, paths: Sequence[str], excludes: Sequence[str]) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        self._reader.close()
        # After an error here, the load repeats the listing itself and reports the cause.
        with suppress(Exception):
            listing = discover(paths, FORMATS, excludes)
            # Plain tuples are pickled several times faster.
            files, listing.files = list(map(tuple, listing.files.values())), {}
            self._writer.send((listing, files))
