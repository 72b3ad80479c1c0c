"""What a URL says: whether it is a local path after all, and which parts of it are secret."""

import os
import re
from urllib.parse import unquote

_FILE = re.compile(r"(?:file|local)://(?:localhost(?=/))?", re.IGNORECASE)
# People paste passwords with a bare `/` or `@`, so one reaches to the last `@`. Digits and a slash are a port.
_LOGIN = re.compile(r"(?<=://)[^/:\[]*:(?!\d+/).*@|(?:(?<=http://)|(?<=https://))[^/]*@", re.DOTALL)
_QUERY = re.compile(r"\?[\w.%-]+=.*", re.DOTALL)


def as_path(given: str) -> str:
    """The plain path that a `file://` URL stands for. Anything else is returned as it is."""
    if not (match := _FILE.match(given)):
        return given
    path = given[match.end() :]
    return path if os.path.lexists(path) else unquote(path)


def has_login(url: str) -> bool:
    return _LOGIN.search(url) is not None


def without_secrets(given: str) -> str:
    """A URL less its login and its query, either of which can hold a password or a signature."""
    if "://" not in given:
        return given
    # The query goes first unless it begins inside the login, since it may hold an `@` itself.
    bare = _QUERY.sub("", given)
    is_whole = has_login(bare) or not has_login(given) or "/" in bare.partition("://")[2]
    return _LOGIN.sub("", bare, count=1) if is_whole else _QUERY.sub("", _LOGIN.sub("", given, count=1))


def secrets_of(url: str) -> list[str]:
    """The password and the query, as written and decoded."""
    login, query = _LOGIN.search(url), _QUERY.search(url)
    found = [login[0][:-1].split(":", 1)[-1] if login else "", query[0][1:] if query else ""]
    return [text for secret in found if secret for text in (secret, unquote(secret))]
