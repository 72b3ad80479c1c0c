"""Decide from the name of a setting whether its value is a secret."""

import re
from functools import lru_cache

REDACTED = "[redacted]"
ALIAS = r"redacted~[a-z]{8}"
"""The pattern of what stands for a secret in a path or a name."""

_NO_SECRET = frozenset({"", "none", "null", "true", "false"})
_SERVICES = (
    "hub|hf|huggingface|github|gh|gitlab|git|slack|telegram|discord|wandb|neptune|mlflow|comet|clearml|databricks"
    "|dagshub|kaggle|openai|anthropic|aws|azure|gcp|s3|api|auth|oauth|access|secret"
)
# A suffix can pick one of several secrets (`hf_token_write`). These suffixes only describe one (`hf_token_file`).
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
_UNLIKELY_NAME = re.compile(
    rf"(?:^|_)(?:token|pass|pw|secret|(?<!cache_)(?<!hash_)(?<!public_)key|dsn|sas){_WHICH}|(?:^|_)(?:login|wandb)$"
)

_ANY = re.compile(r"(?s).*")
_NO_MARKER = re.compile(r"(?s)(?!\s*(?:▁?<.*>|\[/?[A-Za-z_]+\]|#+ .*|[A-Za-z ]+:)\s*$).*")
"""Matches any value except a chat template's marker token, such as `<|user|>`, `[INST]`, `### User` or `User:`."""
_OPAQUE = re.compile(r"(?=.*[^A-Za-z_])(?=.*[A-Za-z]{2})[^\s<\[▁][^\s<>]{7,}|[A-Za-z]{20,}")
_RANDOM = re.compile(
    r"(?![./~])(?=\S*?(?:(?:\d[A-Za-z]{1,9}\d[A-Za-z\d]{0,40}?){2}|[\da-f]{8}(?:-[\da-f]{4}){3}))\S{16,}"
    rf"|(?=.*\d)[A-Za-z\d]{{20,}}|{ALIAS}"
)
_LOGIN_NAME = re.compile(r"(?:^|_)(?:auth|login)$")
_USER_AND_PASSWORD = re.compile(r"""[\[(] *["'][^"']*["'], *["'].+["'] *[\])]|[^\s:/]+:[^\s/]\S*""")
_IDENTIFIER_NAME = re.compile(
    r"(?:^|_)(?:[gu]?u?ids?|(?:run|job|trial)id|hash(?:es)?|sha\d*|md5|checksum|digest|etag|fingerprint|git|commits?"
    r"|rev|revision|ref|checkout|branch|version|snapshots?|runs?|job|trial|experiment|sweep|group|name|models?|arch"
    r"|architectures?|class|dataset|checkpoint|ckpt|resume|path|dir|file|host(?:name)?)(?:_\d+)?$"
)
_MIN_CERTAIN_LENGTH = 6
_JUDGED_CHARACTERS = 500


def is_secret_name(name: str) -> bool:
    """Return whether a setting of this name may hold a secret. `is_secret` then judges the value."""
    return _secret_values(name) is not None


def is_secret(name: str, value: str) -> bool:
    """Return whether `value` is a secret under this name."""
    if (secrets := _secret_values(name)) is None or value.lower() in _NO_SECRET:
        return False
    value = value[:_JUDGED_CHARACTERS]
    return bool(secrets.fullmatch(value) or (_USER_AND_PASSWORD.fullmatch(value) and _LOGIN_NAME.search(_snake(name))))


def is_certain_secret(name: str, value: str) -> bool:
    """Apply a stricter `is_secret`, for paths and lists, where `token=cls` and `["token", "label"]` are common."""
    if len(value) < _MIN_CERTAIN_LENGTH or not is_secret(name, value):
        return False
    return _snake(name.rpartition(".")[2]) != "token" or _OPAQUE.fullmatch(value[:_JUDGED_CHARACTERS]) is not None


@lru_cache(maxsize=1 << 14)
def is_identifier_name(name: str) -> bool:
    """Return whether a random value is to be expected under this name, as under `git_commit` or `run_id`."""
    return _IDENTIFIER_NAME.search(_snake(name.removesuffix(".value"))) is not None


@lru_cache(maxsize=1 << 14)
def _secret_values(key: str) -> re.Pattern[str] | None:
    """Return the pattern of the values that are secret under this name, or None if there are none."""
    # W&B and others wrap each setting as `{value: ...}`.
    names = [_snake(name) for name in key.removesuffix(".value").split(".")]
    whole = "_".join(names).strip("_")
    # All that lies below `secrets` or `api_key` is secret. A section `token` configures a tokenizer.
    if names[-1] == "token" or any(_SECRET_NAME.search(name) for name in (whole, *names) if name != "token"):
        return _NO_MARKER if whole.endswith("token") else _ANY
    return _OPAQUE if _DOUBTFUL_NAME.search(names[-1]) else _RANDOM if _UNLIKELY_NAME.search(names[-1]) else None


def _snake(name: str) -> str:
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).lower().strip("_")
