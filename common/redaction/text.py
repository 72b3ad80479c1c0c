"""Redact the secrets within one text: a free one, such as an error, or the value of a setting."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache

from runlake.common.redaction import addresses
from runlake.common.redaction.aliases import redact_name
from runlake.common.redaction.names import (
    ALIAS,
    REDACTED,
    is_certain_secret,
    is_identifier_name,
    is_secret,
    is_secret_name,
)
from runlake.common.redaction.tokens import KNOWN_TOKEN, is_hash, looks_random, random_tokens

_CUT_RAW = 200
_QUOTE = r"""\\?["']"""
_GAP = r"""[\s"',\\]{1,8}"""
"""What separates two arguments of a command, whether it is printed as a line or as a list."""
_ARGUMENT = r"""[^\s"'\\]"""
_MARKED = re.compile(
    r"(Bearer |hooks\.slack\.com/services/(?=\w))[\w.~+/=-]{8,}|(wandb login )\w{20,}"
    r"|()-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----(?s:.*)"
    rf"|((?<![\w-])(?:-u|--user|--auth){_GAP}[\w.@-]{{1,100}}:)(?!\d+(?!{_ARGUMENT})){_ARGUMENT}+"
    rf"|(\b(?:login|sshpass)\b[^;|&\n]{{0,200}}?(?<![\w-])-p{_GAP})(?!-){_ARGUMENT}+"
)
# Where text was cut at a length limit, the start of a token is too short to be known by its length.
_CUT_SECRET = re.compile(
    r"(?:(?<![A-Za-z0-9])(?:hf_|sk-|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|A[KS]IA|AIza|wandb_v1_|eyJ)[\w.-]+"
    r"|(?<=Bearer )[\w.~+/=-]+|(?<=://)[^\s/@…]+)(?=…?$)"
)
_CUT_PIECE = re.compile(r"(?<![A-Za-z0-9])[A-Za-z0-9]{6,}(?=…?$)")
_CUT_CHARACTERS = 300
_DIGEST = re.compile(r"(?<=…) \(#[0-9a-f]{6}\)$")
# `--hub_token x`, `"--hub_token", "x"`, `?api_key=x`, `password: x`, `"password": "x"` and `env["TOKEN"] = b"x"`.
_ASSIGNED = re.compile(
    rf"(?<![\w.-])(?:--?([\w.-]{{1,100}})(?: +|{_QUOTE}, *)"
    rf"|((?i:api|access|secret) (?i:key|token)|[\w.-]{{1,100}})(?:{_QUOTE}\]?)? {{0,40}}[=:] *)"
    rf"""(?:\{{ *["']?value["']?: *)?(?:[bur]?{_QUOTE})?"""
)
_ASSIGNED_VALUE = re.compile(
    r"""(?<=")[^"]*?(?=\\?"|$)|(?<=')[^']*|[\[(] *["'][^\])]{0,500}[\])]|(?:Basic |Bearer |Token )?[^\s,;&)}"']*"""
)
_SIGNATURES = ("sig", "signature", "x-amz-signature")
# `["password", "x"]` and `{name: PASSWORD, value: x}`, whichever of the two comes first.
_NAME = r"(?P<name>[\w.-]{1,100})"
_NAME_FIELD = rf"""(?i:name|key)(?:{_QUOTE})? ?[=:] ?(?:{_QUOTE})?{_NAME}(?:{_QUOTE})?"""
_VALUE_FIELD = (
    rf"""(?i:value)(?:{_QUOTE})? ?[=:] ?(?:{_QUOTE})?(?P<value>(?<=["'])[^"'\\]{{1,500}}|[^\s,"'}}\\]{{1,500}})"""
)
_PAIRS = (
    re.compile(rf"""[\[(] ?b?{_QUOTE}{_NAME}{_QUOTE}, ?b?{_QUOTE}(?P<value>[^"'\\]{{1,500}}){_QUOTE} ?[\])]"""),
    re.compile(rf"{_NAME_FIELD}{_GAP}{_VALUE_FIELD}"),
    re.compile(rf"{_VALUE_FIELD}{_GAP}{_NAME_FIELD}"),
)
_ALIAS = re.compile(ALIAS)
_PATH = re.compile(r"""(?:[A-Za-z]:)?[^\s=:?"']*[/\\][^\s?"']*""")
_CONTEXT_CHARACTERS = 100
_WORD_BEFORE = re.compile(r"""([\w.-]*)[\s"':=,@\[(\\]*$""")
_IN_PATH_BEFORE = re.compile(r"""[/\\][^\s"'=:\\]*$""")
_PLAIN_WORD = re.compile(r"(?<![A-Za-z0-9])[A-Za-z]{2,}(?![A-Za-z0-9])")
_CELL = re.compile(r"[^,;\t|]+")
_NUMBER = re.compile(r"[\s\"']*+(?:[-+]?\d{0,15}\.?\d+(?:[eE][-+]?\d+)?|(?i:nan|-?inf))?[\s\"']*")


def redact_text(text: str, is_cut: bool = False) -> str:
    """Redact free text, such as an error: named secrets, all random tokens, and the logins and queries of URLs.

    `is_cut` says that the text was truncated, and so may end in the start of a secret.
    """
    text = _without_named_secrets(text, addresses.in_free_text, is_cut or text.endswith("…"))
    return _replaced(text, random_tokens(text))


def redact_raw(key: str | None, raw: str | None) -> str | None:
    """Redact the text of a rejected line, or of a cell under `key`."""
    if not raw:
        return raw
    return REDACTED if is_secret(key or "", raw) else redact_text(raw, is_cut=len(raw) == _CUT_RAW)


def redact_value(value: str, key: str = "") -> str:
    """Redact the secrets within a setting or a name. Hashes, ids and paths stay."""
    # A text that was cut is followed by a hash of the rest, and may have been cut in the middle of a secret.
    end = digest.start() if (digest := _DIGEST.search(value)) else len(value)
    return _redacted_value(value[:end], is_identifier_name(key)) + value[end:]


def redact_model(name: str) -> str:
    """Redact the name or path of a model or checkpoint, so that it still matches the stored path of its folder."""
    return redact_value(redact_name(name), "model")


def redact_message(message: str) -> str:
    """Redact the message of a finding, in which the names of runs and the paths of checkpoints must stay."""
    return redact_value(redact_name(message), "path")


def only_numbers(row: str) -> str:
    """Redact every cell of a delimited row that is not a number.

    This is for a ragged row of a table with a secret column, where any cell may belong to that column.
    """
    return _CELL.sub(lambda cell: cell[0] if _NUMBER.fullmatch(cell[0]) else REDACTED, row)


@lru_cache(maxsize=1 << 12)
def _redacted_value(value: str, names_identifier: bool) -> str:
    if _PATH.fullmatch(value) and "://" not in value:
        # With the aliases that listed files have, `output_dir` still names the run's folder.
        value = redact_name(value)
    value = _without_named_secrets(
        value, lambda text: addresses.in_setting(text, names_identifier), is_cut=value.endswith("…")
    )
    is_sentence = " " in value and _PLAIN_WORD.search(value) is not None
    if names_identifier and not is_sentence:
        return value
    return _replaced(value, (span for span in random_tokens(value) if not _is_identifier(value, *span, is_sentence)))


def _is_identifier(value: str, start: int, end: int, is_sentence: bool) -> bool:
    """Return whether a random token in a setting is a hash, is introduced as an id, or is part of a path."""
    token, before = value[start:end], value[max(0, start - _CONTEXT_CHARACTERS) : start]
    if _IN_PATH_BEFORE.search(before) or value.startswith("/", end):
        return True
    if is_hash(token) and ("/" in token or not is_sentence):
        return True
    word = _WORD_BEFORE.search(before)
    # In `resnet50_3fa9c2d07be14c55`, the token is the end of a longer name.
    return bool(word and is_identifier_name(word[1])) or (not is_sentence and is_hash(re.split("[_-]", token)[-1]))


def _without_named_secrets(text: str, in_urls: Callable[[str], str], is_cut: bool) -> str:
    """Redact the secrets that a name, a URL or a known shape gives away."""
    text = _MARKED.sub(lambda found: found[found.lastindex or 0] + REDACTED, KNOWN_TOKEN.sub(REDACTED, text))
    for pair in _PAIRS:
        secrets = [each for each in pair.finditer(text) if is_certain_secret(each["name"], each["value"])]
        text = _replaced(text, (each.span("value") for each in secrets))
    text = _without_assigned(in_urls(text))
    if not is_cut:
        return text
    tail = _CUT_SECRET.sub(REDACTED, text[-_CUT_CHARACTERS:])
    return text[:-_CUT_CHARACTERS] + _CUT_PIECE.sub(lambda last: REDACTED if looks_random(last[0]) else last[0], tail)


def _without_assigned(text: str) -> str:
    spans, done = [], 0
    for match in _ASSIGNED.finditer(text):
        key = match[1] or match[2]
        is_signature = key.lower() in _SIGNATURES and "=" in match[0]
        if match.start() < done or not (is_signature or is_secret_name(key)):
            continue
        value = _ASSIGNED_VALUE.match(text, match.end(), match.end() + 5000)
        if not value or not value[0] or value[0].startswith("--") or value[0] == REDACTED or _ALIAS.match(value[0]):
            continue
        if is_signature or is_secret(key, value[0]):
            spans.append(value.span())
            done = value.end()
    return _replaced(text, spans)


def _replaced(text: str, spans: Iterable[tuple[int, int]]) -> str:
    kept, done = [], 0
    for start, end in spans:
        kept += [text[done:start], REDACTED]
        done = end
    return "".join(kept) + text[done:]
