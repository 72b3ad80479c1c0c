"""`file://` URLs as paths, and the removal of secrets from the URLs that runlake is given."""

import os
import re
from urllib.parse import unquote

_FILE = re.compile(r"(?:file|local)://(?:localhost(?=/))?", re.IGNORECASE)
# People paste passwords with a bare `/` or `@`, which then reach to the last `@`.
# Digits before a path or a query are a port.
_PASTED = r"[^/:\[]*:(?!\d+(?:/|\?[\w.%-]+=)).*@"
_LOGIN = re.compile(
    rf"(?:(?<=postgres://)|(?<=postgresql://)){_PASTED}"
    rf"|(?:(?<=http://)|(?<=https://))[^/?]*@|(?<=://)(?:[^/?]*:[^/?]*@|{_PASTED})",
    re.DOTALL | re.IGNORECASE,
)
_QUERY = re.compile(r"\?[\w.%-]+=.*", re.DOTALL)
_SECRET_PARAMETER = re.compile(r"[?&]\w*(?:pass|secret)\w*=([^&]*)")


def as_path(given: str) -> str:
    """Return the plain path that a `file://` URL stands for. Anything else is returned unchanged."""
    if not (match := _FILE.match(given)):
        return given
    path = given[match.end() :]
    return path if os.path.lexists(path) else unquote(path)


def has_login(url: str) -> bool:
    return _LOGIN.search(url) is not None


def without_secrets(given: str) -> str:
    """Return a URL without its login and its query, either of which can hold a password or a signature."""
    if "://" not in given:
        return given
    query = _QUERY.search(given)
    end = query.start() if query else len(given)
    login = _LOGIN.search(given)
    # Where the two overlap, it is unclear which part is the host, and none is shown.
    return given[: login.start()] + given[login.end() : end] if login else given[:end]


def scrub(message: str, url: str) -> str:
    """Return a library's error message with `***` in place of the URL's password and query, encoded or not."""
    login, query = _LOGIN.search(url), _QUERY.search(url)
    secrets = [login[0][:-1].split(":", 1)[-1] if login else "", query[0][1:] if query else ""]
    secrets += _SECRET_PARAMETER.findall(url)
    for secret in sorted(filter(None, [*secrets, *map(unquote, secrets)]), key=len, reverse=True):
        message = message.replace(secret, "***")
    return message
