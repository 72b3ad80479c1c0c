"""The receivers of alerts, and the events that each wants.

A receiver's URL is a secret, so messages name it by where it was given.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from runlake.errors import UsageError
from runlake.pipelines.alerts import services
from runlake.pipelines.settings import NotifySettings, Route, glob_matcher

VARIABLE = "RUNLAKE_NOTIFY"


@dataclass
class Receiver:
    id: str
    """The receiver's key in the record of sent alerts: a hash of its URL, or `prefect`."""
    name: str
    routes: list[Route]
    service: Any = field(default=None, repr=False)
    """The apprise plugin that sends to it. None for Prefect."""

    def wants(self, event: str, subject: str) -> bool:
        """Return whether a route of this receiver takes this type of event about `subject`, a run's name or a path.

        An event about a whole load has an empty subject, which matches every glob.
        """
        routes = (route for route in self.routes if event in route.on)
        return any(not (subject and route.runs) or glob_matcher(route.globs)(subject) for route in routes)

    def fits(self, title: str, body: str) -> bool:
        return services.fits(self.service, title, body)

    def send(self, title: str, body: str, kind: str = "info") -> str | None:
        """Send a message.

        Return None if it was delivered, or else the reason why not. `kind` is apprise's message type, such as `info` or
        `failure`.
        """
        import apprise

        title, body = services.escaped(self.service, title, body)
        with _quiet():
            result = apprise.Apprise(self.service).notify(body, title, kind, body_format="text")
        if result:
            return None
        # apprise's own words can quote the URL.
        status = re.search(r"error=(\d{3})\b", " ".join(entry.message for entry in result.logs()))
        return f"it answered with HTTP {status[1]}" if status else "it could not be reached, or refused the message"


def receivers_of(given: Sequence[str], settings: NotifySettings) -> list[Receiver]:
    """Return a receiver for each distinct URL in `given`, the environment and the settings. Raise on an invalid URL."""
    sources = [
        ("--notify", given, settings),
        (VARIABLE, os.environ.get(VARIABLE, "").split(), settings),
        ("notify.urls", settings.urls, settings),
        *((f"notify.routes[{at}].urls", route.urls, route) for at, route in enumerate(settings.routes)),
    ]
    found: dict[str, Receiver] = {}
    for source, urls, route in sources:
        for number, written in enumerate(urls, 1):
            name = f"URL {number} of {source}"
            if (url := expanded(written, name)) not in found:
                found[url] = _receiver(url, name)
            found[url].routes.append(route)
    return list(found.values())


def service_at(url: str) -> Any:
    """Return apprise's plugin for the URL, or None if apprise does not recognise it."""
    import apprise

    with _quiet():
        try:
            return apprise.Apprise.instantiate(url, apprise.AppriseAsset(async_mode=False))
        except Exception:
            return None


def _receiver(url: str, name: str) -> Receiver:
    if (service := service_at(url)) is None:
        raise UsageError(
            f"{name} is not a URL that alerts can go to. It is not shown, as it may hold a secret. Give one such as "
            "slack://A/B/C or mailtos://user:password@example.com. For a webhook, write json:// in place of http://, "
            "and jsons:// in place of https://. See docs/alerts.md."
        )
    import hashlib

    # A slow hash, so that the record is of no use for guessing a password.
    digest = hashlib.scrypt(url.encode(errors="replace"), salt=b"runlake", n=1 << 14, r=8, p=1, dklen=8)
    return Receiver(digest.hex(), f"{name} ({service.service_name})", [], service)


def expanded(url: str, name: str) -> str:
    """Replace each `${VARIABLE}` in a URL. `name` says in an error where the URL was given."""

    def value(variable: re.Match[str]) -> str:
        if not os.environ.get(variable[1]):
            raise UsageError(f"{name} needs the environment variable {variable[1]}, which is not set.")
        return os.environ[variable[1]]

    return re.sub(r"\$\{(\w+)\}", value, url).strip()


@contextmanager
def _quiet() -> Iterator[None]:
    """Keep apprise's log records from other handlers during the block, since they quote parts of secret URLs."""
    import logging

    logger = logging.getLogger("apprise")
    before, logger.propagate = logger.propagate, False
    try:
        yield
    finally:
        logger.propagate = before
