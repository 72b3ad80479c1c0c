"""Keeps passwords and access tokens out of the warehouse: out of params, rejected text and error messages."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import TypeVar

from runlake.urls import mask_passwords

REDACTED = "[redacted]"

Value = TypeVar("Value", bound=str | int | float | bool)

_NO_SECRET = frozenset({"", "none", "null", "true", "false"})
_SERVICES = (
    "hub|hf|huggingface|github|gh|gitlab|git|slack|telegram|discord|wandb|neptune|mlflow|comet|clearml|databricks"
    "|dagshub|kaggle|openai|anthropic|aws|azure|gcp|s3|api|auth|oauth|access|secret"
)
# What follows a secret's name says which one it is, as in `hf_token_write`, unless it says something about it.
_ABOUT = (
    "ids?|file|path|dir|env|var|name|type|url|header|count|len|length|size|limit|budget|ttl|expiry|expires|index|idx"
    "|dim|prob|ratio|rate|weight|loss|mask|dropout|embed|embedding"
)
_WHICH = rf"(?:_(?!(?:{_ABOUT})(?:_|$))[a-z\d]+){{0,5}}$"
_KEYS = "private|account|license|(?:en|de)cryption|signing|ssh|gpg|aes|hmac|jwt|fernet|master|deploy|subscription"
_SECRET_NAME = re.compile(
    rf"(?:passw(?:or)?ds?|passphrase|passcode|apikey|(?:^|_)(?:(?:{_SERVICES}|{_KEYS})_?key(?:_id)?|api_keys"
    rf"|(?:{_SERVICES}|refresh|session|bearer|bot|sas|tracking|ms|write|read|user)_?token)){_WHICH}"
    r"|(?:^|_)(?:pwd|[a-z]*secret|secrets|credentials?|creds|authorization|cookie|webhook(?:_url)?"
    r"|(?:auth|access|api)_tokens"
    rf"|(?:{_SERVICES}|db|database|sql|mysql|pg|postgres|redis|smtp|mail|email|ftp|ssh|proxy|admin|user)_?(?:pass|pw|pat)"
    r")(?:_\d+)?$|^token$"
)
# A tokenizer has endless kinds of `*_token`, and so have services. Under any other such name, the value decides.
_DOUBTFUL_NAME = re.compile(
    r"(?:^|_)(?:token|pass|pw|auth)(?:_(?:\d+|read|write|ro|rw|prod|dev|test|old|new|backup))?$"
)
# `token_mixer` and `sort_key` are settings, so the value must look as if a machine had made it up.
_UNLIKELY_NAME = re.compile(rf"(?:^|_)(?:token|pass|pw|secret|(?<!cache_)(?<!hash_)(?<!public_)key|dsn|sas){_WHICH}")

_ANY = re.compile(r"(?s).*")
_NO_MARKER = re.compile(r"(?s)(?!\s*(?:▁?<.*>|\[/?[A-Za-z_]+\]|#+ .*|[A-Za-z ]+:)\s*$).*")
"""All but what a chat template has for a token: `<|user|>`, `[INST]`, `### User` or `User:`."""
_OPAQUE = re.compile(r"(?=.*[^A-Za-z_])(?=.*[A-Za-z]{2})[^\s<\[▁][^\s<>]{7,}|[A-Za-z]{20,}")
_RANDOM = re.compile(
    r"(?![./~])(?=\S*?(?:(?:\d[A-Za-z]{1,9}\d[A-Za-z\d]{0,40}?){2}|[\da-f]{8}(?:-[\da-f]{4}){3}))\S{16,}"
    r"|(?=.*\d)[A-Za-z\d]{20,}"
)
_SECRET_TEXT = re.compile(
    r"(?<![A-Za-z0-9])(?:hf_[A-Za-z0-9]{30,}|sk-(?=[\w-]{0,200}[A-Za-z0-9]{20})[\w-]{20,}|gh[pousr]_[A-Za-z0-9]{30,}"
    r"|github_pat_\w{30,}|glpat-[\w-]{20,}|xox[abeprs]-[\w-]{10,}|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{35}|wandb_v1_\w{30,}"
    r"|(?<![_-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
    r"|(?<=Bearer )[\w.~+/=-]{8,}|(?<=hooks\.slack\.com/services/)[\w/]+|(?<=wandb login )\w{20,}"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----(?s:.*)"
)
# Where text was cut at a length limit, the start of a token is too short to be known by its length.
_CUT_SECRET = re.compile(
    r"(?:(?<![A-Za-z0-9])(?:hf_|sk-|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|A[KS]IA|AIza|wandb_v1_|eyJ)[\w.-]+"
    r"|(?<=Bearer )[\w.~+/=-]+|(?<=://)[^\s/@…]+)(?=…?$)"
)
_CUT_RAW = 200
# `--hub_token x`, `"--hub_token", "x"`, `?api_key=x`, `password: x` and `"password": "x"` within text.
_ASSIGNED = re.compile(
    r"""(?<![\w.-])(?:--?([\w.-]+)(?: +|["'], *)|((?i:api|access|secret) (?i:key|token)|[\w.-]+)["']? *[=:] *)"""
    r"""(?:\{ *["']?value["']?: *)?(?:\\?["'])?"""
)
_ASSIGNED_VALUE = re.compile(r"""(?<=")[^"]*|(?<=')[^']*|(?:Basic |Bearer |Token )?[^\s,;&)}"']*""")
_SIGNATURES = ("sig", "signature", "x-amz-signature")
_CELL = re.compile(r"[^,;\t|]+")
_NUMBER = re.compile(r"[\s\"']*(?:[-+]?\d{0,15}\.?\d+(?:[eE][-+]?\d+)?|(?i:nan|-?inf))?[\s\"']*")


def redact(params: Mapping[str, Value]) -> dict[str, Value | str]:
    redacted = {key: _redacted(key, value) for key, value in params.items()}
    for key, value in params.items():
        # A command line that was logged as a list has a flag's value under the next index.
        if isinstance(value, str) and value.startswith("--"):
            name, _, index = key.rpartition(".")
            following = f"{name}.{int(index) + 1}" if index.isdecimal() and len(index) < 10 else None
            if following and following in params and _is_secret(value, str(params[following])):
                redacted[following] = REDACTED
    return redacted


def redact_raw(key: str | None, raw: str | None) -> str | None:
    """The text of a rejected line, or of a cell under `key`."""
    if not raw:
        return raw
    is_cut = len(raw) == _CUT_RAW or raw.endswith("…")
    return REDACTED if _is_secret(key or "", raw) else _redacted_text(raw, is_cut)


def only_numbers(row: str) -> str:
    """A ragged row of a table that has a secret column. Any of its cells of text may be that column's."""
    return _CELL.sub(lambda cell: cell[0] if _NUMBER.fullmatch(cell[0]) else REDACTED, row)


def is_secret_name(name: str) -> bool:
    return _secret_values(name) is not None


def _is_secret(name: str, value: str) -> bool:
    secrets = _secret_values(name)
    return secrets is not None and value.lower() not in _NO_SECRET and secrets.fullmatch(value) is not None


@lru_cache(maxsize=1 << 14)
def _secret_values(key: str) -> re.Pattern[str] | None:
    """Which values are secret under this name, if any."""
    # W&B and others wrap each setting as `{value: ...}`.
    names = [_snake(name) for name in key.removesuffix(".value").split(".")]
    whole = "_".join(names).strip("_")
    # All that lies below `secrets` or `api_key` is secret. A section `token` configures a tokenizer.
    if names[-1] == "token" or any(_SECRET_NAME.search(name) for name in (whole, *names) if name != "token"):
        return _NO_MARKER if whole.endswith("token") else _ANY
    return _OPAQUE if _DOUBTFUL_NAME.search(names[-1]) else _RANDOM if _UNLIKELY_NAME.search(names[-1]) else None


def _snake(name: str) -> str:
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).lower().strip("_")


def _redacted(key: str, value: Value) -> Value | str:
    if _secret_values(key) and _is_secret(key, str(value)):
        return REDACTED
    return _redacted_text(value, is_cut=value.endswith("…")) if isinstance(value, str) and len(value) > 4 else value


@lru_cache(maxsize=1 << 12)
def _redacted_text(text: str, is_cut: bool) -> str:
    text = _SECRET_TEXT.sub(REDACTED, mask_passwords(text, REDACTED))
    kept, done = [], 0
    for match in _ASSIGNED.finditer(text):
        key = match[1] or match[2]
        if match.start() < done or (not _secret_values(key) and key.lower() not in _SIGNATURES):
            continue
        value = _ASSIGNED_VALUE.match(text, match.end())
        if not value or not value[0] or value[0].startswith("--") or value[0].endswith(REDACTED):
            continue
        if (key.lower() in _SIGNATURES and "=" in match[0]) or _is_secret(key, value[0]):
            kept += [text[done : match.end()], REDACTED]
            done = value.end()
    text = "".join(kept) + text[done:]
    return _CUT_SECRET.sub(REDACTED, text) if is_cut else text
