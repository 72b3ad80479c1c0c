"""Replace the secrets in paths, run names and keys with aliases, as in `hub_token=redacted~kqzvbmxw`.

A stored path is how a file is recognised at the next load. So an alias depends on the secret alone, and different
secrets get different aliases. Changing how it is derived would make every such file look new.
"""

import hashlib
import re
from collections.abc import Iterator
from functools import lru_cache

from runlake.common.redaction.names import ALIAS, REDACTED, is_certain_secret, is_secret_name
from runlake.common.redaction.tokens import KNOWN_TOKEN, MIN_LENGTH, looks_random, random_tokens

_ALIAS = re.compile(ALIAS)
_ALREADY_REDACTED = re.compile(f"{ALIAS}|{re.escape(REDACTED)}")
_ALIAS_LETTERS = "bcdfghjkmnpqstvwxz"
_HINT = re.compile(r"token|key|pass|pw|secret|cred|auth|cookie|webhook|pat=|dsn|sas|login|wandb=")
_URL_PASSWORD = re.compile(r"(://[^\s/:@]*:)([^\s/]+)(?=@)")
_FIELD = re.compile(r"""[^\s/\\,;&"']+""")
_NAME_BEFORE = re.compile(r"[\w.-]*$")
_NAME_CHARACTERS = 64
# What follows a value without being part of it: Ray Tune's date, extensions, and the `#N` of an earlier training.
_SUFFIX = re.compile(
    r"(?:_\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d\w{0,9})?(?:\.(?:[a-z][a-z\d]{0,6}|safetensors|\d{1,3})){0,3}(?:#\d{1,9})?$"
)
_NEXT_NAME = re.compile(r"[_-]+[A-Za-z][A-Za-z\d.]{0,40}=(?=[^=])")
_PIECE = re.compile(r"[A-Za-z0-9]+")
_GUESSABLE_LENGTH = 20


def redact_name(name: str) -> str:
    """Replace each secret in a path, a name or a key with a stable alias, such as `redacted~kqzvbmxw`."""
    if "://" in name:
        name = _URL_PASSWORD.sub(lambda login: login[1] + _alias(login[2]), name)
    folder, slash, last = name.rpartition("/")
    return _in_fields(folder) + slash + _in_fields(last)


@lru_cache(maxsize=1 << 16)
def redact_key(key: str) -> str:
    """Apply `redact_name` to the key of a param or a metric. Unlike paths, these repeat from run to run."""
    return redact_name(key)


def has_alias(name: str) -> bool:
    return _ALIAS.search(name) is not None


@lru_cache(maxsize=1 << 13)
def _in_fields(text: str) -> str:
    if _HINT.search(text.lower()):
        text = _FIELD.sub(lambda field: _in_field(field[0]), text)
    return KNOWN_TOKEN.sub(lambda token: _alias(token[0]), text) if len(text) >= MIN_LENGTH else text


def _in_field(field: str) -> str:
    suffix = _SUFFIX.search(field, max(0, len(field) - 100))
    end = suffix.start() if suffix else len(field)
    kept, done = [], 0
    for start, stop in sorted([*_assigned_secrets(field[:end]), *_labelled_tokens(field[:end])]):
        if start >= done:
            kept += [field[done:start], _alias(field[start:stop])]
        done = max(done, stop)
    return "".join(kept) + field[done:]


def _assigned_secrets(field: str) -> Iterator[tuple[int, int]]:
    """Yield the span of the value in each `NAME=SECRET` within `field`, a piece of a path or a name."""
    done = 0
    for equals in re.finditer("=", field):
        start = equals.end()
        if start < done or not is_secret_name(name := _name_before(field, equals.start())):
            continue
        following = _NEXT_NAME.search(field, start, start + 500)
        value = field[start : following.start() if following else start + 500]
        # In `key=SECRET_batch_size=8`, the next name begins where the random pieces end.
        if following and (random := [piece for piece in _PIECE.finditer(value) if looks_random(piece[0])]):
            rest = value[random[-1].end() :]
            value = value.removesuffix(rest) if len(random[-1][0]) >= MIN_LENGTH and rest.islower() else value
        if not _ALREADY_REDACTED.match(value) and is_certain_secret(name, value):
            yield start, (done := start + len(value))


def _labelled_tokens(field: str) -> Iterator[tuple[int, int]]:
    """Yield the span of each random token that follows a secret's name, as in `wandb_key_SECRET`."""
    for start, end in random_tokens(field):
        for piece in _PIECE.finditer(field, start, end):
            at = piece.start()
            if at and field[at - 1] != "=" and len(piece[0]) > 4 and looks_random(piece[0]):
                name = _name_before(field, at - 1).lower()
                if name.endswith(("token", "key", "password", "secret")) and is_certain_secret(name, field[at:end]):
                    yield at, end
                break


def _name_before(field: str, end: int) -> str:
    name = _NAME_BEFORE.search(field, max(0, end - _NAME_CHARACTERS), end)
    return name[0] if name else ""


@lru_cache(maxsize=1 << 12)
def _alias(secret: str) -> str:
    """Derive a secret's alias from its hash.

    It has only letters, since numbers in a path are read as seeds or steps.
    """
    if _ALREADY_REDACTED.fullmatch(secret):
        return secret
    # A short password could be found by trying a dictionary, so its hash is made slow.
    rounds = 100_000 if len(secret) < _GUESSABLE_LENGTH else 1
    digest = hashlib.pbkdf2_hmac("sha256", secret.encode(errors="backslashreplace"), b"runlake alias", rounds)
    return "redacted~" + "".join(_ALIAS_LETTERS[byte % len(_ALIAS_LETTERS)] for byte in digest[:8])
