"""A PostgreSQL URL, parsed so that its password is never shown."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import quote, unquote

from runlake.common.remote import Watchdog
from runlake.common.urls import scrub
from runlake.errors import UsageError

_HOST = r"(?:\[[^\]@/]*\]|[^:@/?,\[\]]*)(?::[0-9]*)?"
# Stricter than libpq, which takes the rest of a password with a bare @ or / for a host, and quotes it in its error.
_URL = re.compile(
    rf"postgres(?:ql)?(?:\+\w+)?://(?P<login>(?:(?P<user>[^:@/?]*)(?::[^@/]*)?@)?)"
    rf"(?P<place>{_HOST}(?:,{_HOST})*(?:/[^@?]*)?)(?:\?(?P<query>(?:\w+=[^@&=]*(?:&|$))*))?"
)
_BAD_CHARACTER = re.compile(r"%(?![0-9a-fA-F]{2})|%00|[\s\x00\ud800-\udfff]")
# libpq would wait without end for a host that does not answer.
_DEFAULTS = {"connect_timeout": ("PGCONNECT_TIMEOUT", "15"), "application_name": ("PGAPPNAME", "runlake")}
# With these it notices within a minute that a host or the network has gone, also during a long query.
_KEEPALIVES = {"keepalives_idle": "30", "keepalives_interval": "10", "keepalives_count": "3"}
_MAX_NAME_BYTES = 63
ANSWER_TIMEOUT_S = 900
"""How long the server may take to answer. It is long because a busy server is silent too, as when indexing."""


@dataclass(frozen=True)
class Url:
    shown: str
    place: str
    """The host, the port and the database."""
    schema: str
    for_libpq: str = field(repr=False)
    answer_timeout_s: int

    def watchdog(self) -> Watchdog:
        return Watchdog(self.answer_timeout_s, "if it is only slow, raise `answer_timeout` in the URL")


def parse_url(text: str, default_schema: str = "runlake") -> Url:
    """Parse a libpq URL that may also have the parameters `schema` and `answer_timeout`, or raise `UsageError`.

    A driver's name, as in `postgresql+psycopg2://`, is ignored.
    """
    match = None if _BAD_CHARACTER.search(text) else _URL.fullmatch(text)
    if not match:
        raise UsageError(
            "The PostgreSQL URL is not of the form postgresql://USER:PASSWORD@HOST:PORT/DATABASE?NAME=VALUE. "
            "Within its parts, write @ as %40, / as %2F, % as %25, = as %3D and a space as %20, "
            "or give the password in PGPASSWORD."
        )
    parameters = dict(pair.split("=") for pair in (match["query"] or "").split("&") if pair)
    schema = unquote(parameters.pop("schema", default_schema))
    if not 0 < len(schema.encode()) <= _MAX_NAME_BYTES:
        raise UsageError(f"The `schema` in the PostgreSQL URL must have 1 to {_MAX_NAME_BYTES} bytes.")
    timeout = parameters.pop("answer_timeout", str(ANSWER_TIMEOUT_S))
    if not re.fullmatch("[1-9][0-9]{0,5}", timeout):
        raise UsageError("The `answer_timeout` in the PostgreSQL URL must be a number of seconds, from 1 to 999999.")
    defaults = {name: value for name, (variable, value) in _DEFAULTS.items() if variable not in os.environ}
    query = "&".join(map("=".join, (defaults | _KEEPALIVES | parameters | {"client_encoding": "UTF8"}).items()))
    user = f"{match['user']}@" if match["user"] else ""
    return Url(
        shown=f"postgresql://{user}{match['place']}?schema={quote(schema)}",
        place=match["place"],
        schema=schema,
        for_libpq=f"postgresql://{match['login']}{match['place']}?{query}",
        answer_timeout_s=int(timeout),
    )


def reason_of(error: Exception, url: Url) -> str:
    """Return the driver's error message on one line, without the SQL query and the password in `url`."""
    text = scrub(str(error), url.for_libpq).partition("Query was:")[0].rpartition("[libpq]")[2]
    return " ".join(text.split()).rstrip(". ")
