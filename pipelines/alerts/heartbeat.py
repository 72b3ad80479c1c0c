"""Call a dead man's switch, which raises its own alarm when the calls stop. Its URL is a secret, and is never shown."""

import logging
import os
from urllib.parse import urlsplit

from runlake.errors import UsageError
from runlake.pipelines.alerts.receivers import expanded

VARIABLE = "RUNLAKE_HEARTBEAT"
TIMEOUT_S = 10


def heartbeat_url(given: str | None) -> str | None:
    """Return the given heartbeat URL, or else `RUNLAKE_HEARTBEAT`, or None. Raise if it is not an HTTP(S) URL."""
    name = "--heartbeat" if given else VARIABLE
    if not (url := expanded(given or os.environ.get(VARIABLE, ""), name)):
        return None
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise UsageError(f"{name} takes a URL that starts with https:// or http://. Check it for a typo.")
    return url


def call(url: str) -> str | None:
    """Send a GET request. Return why it failed, or None if it succeeded."""
    import httpx

    # httpx logs each request's URL.
    logger = logging.getLogger("httpx")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        with httpx.stream("GET", url, timeout=TIMEOUT_S, follow_redirects=True) as answer:
            return None if answer.is_success else f"it answered with HTTP {answer.status_code}"
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        return f"it could not be reached ({type(error).__name__})"
    finally:
        logger.disabled = was_disabled
