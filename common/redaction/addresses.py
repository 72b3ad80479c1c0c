"""Redact the logins, queries and random path parts of the URLs in a text."""

import re

from runlake.common.redaction.names import ALIAS, REDACTED
from runlake.common.redaction.tokens import MIN_LENGTH, MIN_PIECE_LENGTH, is_hash, random_tokens

_SLASHES = r"(?::\\?/\\?/|%3[Aa]%2[Ff]%2[Ff])"
# People paste passwords with a bare `/` or `@`, which then reach to the last `@`. Digits before a path are a port.
_LOGIN = re.compile(
    rf"""({_SLASHES})((?:[^\s/:@"]{{0,200}}:(?!\d+[/?"',])(?:(?!://)[^\s"]){{1,200}}|[^\s/"]{{1,1000}}))(?=@|%40)"""
)
_URL = re.compile(rf"""([A-Za-z]{{0,20}}{_SLASHES})((?:(?!://)[^\s"'<>])*?)(?=[A-Za-z]{{0,20}}://|[\s"'<>]|$)""")
# HTTP libraries also quote a request's path and query without its host.
_QUERY = re.compile(r"""(?<=[\w/\]])[?#][\w.%-]{1,100}=[^\s"'<>]*""")
_PARAMETER = re.compile(r"([?&#])([\w.%-]{1,100})=([^&#]*)")
_SIGNATURE = re.compile(r"(?i)(?:^|[-_])(?:sig|signature|code|jwt|ticket)$")
_STORAGE_SCHEME = re.compile(r"(?i)(?:s3a?|gc?s|az|abfss?|wasbs?|hdfs|dbfs|oss|file|hf|artifacts?)://")
"""The schemes of storage URLs, whose paths name files and grant no access."""
_IDENTIFIED = re.compile(
    r"(?<![a-z])(?:commits?|tree|blob|resolve|raw|archive|revisions?|snapshots?|runs?|experiments?|artifacts"
    r"|models?|datasets?|sweeps?|trials?|git)(?![a-z])"
)
_HOOK = re.compile(r"(?i)hook")
_ALIAS = re.compile(ALIAS)


def in_free_text(text: str) -> str:
    """Redact the login, the query and the random-looking path parts of each URL in the text."""
    text = _QUERY.sub(lambda query: query[0][0] + REDACTED, _LOGIN.sub(rf"\1{REDACTED}", text))
    return _URL.sub(lambda url: url[1] + _without_random_parts(url[2], MIN_PIECE_LENGTH), text)


def in_setting(text: str, names_identifier: bool) -> str:
    """Redact the passwords, signatures and tokens of the URLs in a param's value, but keep ids and commit hashes.

    `names_identifier` says that the param's name suggests an id, so that hashes stay in any URL but a webhook's.
    """
    return _URL.sub(lambda url: url[1] + _in_address(url[1], url[2], names_identifier), _LOGIN.sub(_password, text))


def _password(login: re.Match[str]) -> str:
    user, colon, password = login[2].partition(":")
    if _ALIAS.fullmatch(password):
        return login[0]
    user = REDACTED if any(random_tokens(user)) or len(user) >= 32 else user
    return login[1] + user + (colon + REDACTED if password else colon)


def _in_address(scheme: str, address: str, names_identifier: bool) -> str:
    address = _PARAMETER.sub(_parameter, address)
    if _STORAGE_SCHEME.fullmatch(scheme):
        return address
    if _HOOK.search(address):
        return _without_random_parts(address, MIN_PIECE_LENGTH)
    keeps_hashes = names_identifier or _IDENTIFIED.search(address) is not None
    return _without_random_parts(address, MIN_LENGTH, keeps_hashes)


def _parameter(parameter: re.Match[str]) -> str:
    separator, name, value = parameter.groups()
    is_secret = _SIGNATURE.search(name) or (any(random_tokens(value)) and not _IDENTIFIED.search(name))
    return f"{separator}{name}={REDACTED}" if is_secret and value else parameter[0]


def _without_random_parts(address: str, min_length: int, keeps_hashes: bool = False) -> str:
    def redacted(part: str, length: int) -> str:
        for start, end in reversed(list(random_tokens(part, length))):
            if not (keeps_hashes and is_hash(part[start:end])):
                part = part[:start] + REDACTED + part[end:]
        return part

    host, *parts = address.split("/")
    return "/".join([redacted(host, MIN_LENGTH), *(redacted(part, min_length) for part in parts)])
