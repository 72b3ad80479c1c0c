"""Params: those that a path spells out, those that must stay secret, and their stored form."""

import math
import re
from collections.abc import Mapping
from functools import lru_cache

from runlake.errors import UsageError
from runlake.pipelines.readers.log import Param

REDACTED = "[redacted]"

_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_EXTENSIONS = re.compile(r"(?:\.(?:csv|tsv|json|jsonl|ndjson|txt|log|out|err|db))?(?:\.gz)?$", re.IGNORECASE)
# Ray Tune names a trial `<trainable>_<id>_<index>_lr=0.1,momentum=0.9_<date>_<time>`.
_RAY_START = re.compile(r"^[^=]*?_(?:[0-9a-f]{5}_[0-9]{5}_|[0-9a-f]{8}_)?[0-9]+_(?=[^\W\d][^=]*=)")
_RAY_END = re.compile(r"_[0-9]{4}-[0-9]{2}-[0-9]{2}_[0-9]{2}-[0-9]{2}-[0-9]{2}\w*$")
_LAST_KEY = re.compile(r"(?<![\w.])[^\W\d][\w.]*$")
_VALUE_THEN_KEY = (
    re.compile(r"(.*)[,;&\s]\s*[+~]*([^\W\d][\w.-]*)"),
    re.compile(r"(.+?)__([^\W\d][\w.]*)"),
    re.compile(r"(.+)-([^\W\d][\w.]*)"),
    re.compile(r"(.+?)_([^\W\d][\w.]*)"),
)

# By preference: an adapter's base model says more than the architecture's family.
_MODEL_KEYS = (
    "base_model_name_or_path",
    "model_name_or_path",
    "pretrained_model_name_or_path",
    "_name_or_path",
    "base_model",
    "model_name",
    "model_id",
    "model",
    "model.name",
    "arch",
    "architecture",
    "architectures.0",
    "model_type",
    "model.type",
)
_MODEL_RANK = {key: rank for rank, key in enumerate(_MODEL_KEYS)}
_NO_VALUE = frozenset({"", "none", "null", "true", "false"})

_SECRET_KEY = re.compile(
    r"(?:^|_)(?:passw(?:or)?d|passphrase|pwd|secrets?|credentials?|authorization|cookie|apikey|webhook(?:_url)?"
    r"|(?:api|access|secret|private|account|license|auth|wandb|openai|comet|hf)_?key(?:_id)?)(?:_\d+)?$"
    r"|(?:^|_)(?:hub|hf|huggingface|api|auth|access|refresh|session|secret|bearer|bot|sas|github|gh|gitlab|git|slack"
    r"|wandb|neptune|mlflow|tracking|databricks|dagshub|telegram|discord|ms|write|read|user)_?token$|^token$"
)
_SECRET_TEXT = re.compile(
    r"(?<![A-Za-z0-9])(?:hf_[A-Za-z0-9]{30,}|sk-(?=[\w-]{0,200}[A-Za-z0-9]{20})[\w-]{20,}|gh[pousr]_[A-Za-z0-9]{30,}"
    r"|github_pat_\w{30,}|glpat-[\w-]{20,}|xox[abeprs]-[\w-]{10,}|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{35}|wandb_v1_\w{30,}"
    r"|(?<![_-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
    r"|(?<=Bearer )[\w.~+/=-]{8,}|(?<=hooks\.slack\.com/services/)[\w/]+|-----BEGIN [A-Z ]*PRIVATE KEY-----(?s:.*)"
)
_URL_PASSWORD = re.compile(r"(://[^\s/:@]*:)[^\s/]+(?=@)")
# `--hub_token x`, `?api_key=x` and `"password": "x"` inside a command line, a URL or a printed object.
_ASSIGNED = re.compile(r"""(?<![\w.-])(?:--([\w.-]+) +|([\w.-]+)(?:=|["']?: *(?=["'])|["']: *))["']?""")
_ASSIGNED_VALUE = re.compile(r"""(?<=")[^"]*|(?<=')[^']*|[^\s,;&)}"']*""")


def param_row(value: Param) -> tuple[str, float | None]:
    """A param as text, and as a finite number if it is one."""
    if isinstance(value, bool):
        return ("true", 1.0) if value else ("false", 0.0)
    text = str(value)
    number = float(text) if _NUMBER.fullmatch(text.strip()) else math.nan
    return text, number if math.isfinite(number) else None


def model_of(params: Mapping[str, Param]) -> str | None:
    named = []
    for key, value in params.items():
        if isinstance(value, str) and (rank := _model_rank(key)) is not None and value.strip().lower() not in _NO_VALUE:
            named.append((rank, key, value))
    return min(named)[2] if named else None


def path_params(path_below_root: str, pattern: str | None) -> dict[str, Param]:
    """The `key=value` pairs in a path's names, and the parts that `pattern` names. A deeper name wins."""
    params: dict[str, Param] = {}
    if "=" in path_below_root:
        for name in _EXTENSIONS.sub("", path_below_root, count=1).split("/"):
            params |= _pairs(name)
    if pattern and (match := _compile_pattern(pattern)[0].match(path_below_root)):
        params |= zip(_compile_pattern(pattern)[1], match.groups(), strict=True)
    return params


def redact(params: Mapping[str, Param]) -> dict[str, Param]:
    return {key: _redacted(key, value) for key, value in params.items()}


@lru_cache(maxsize=1 << 14)
def _model_rank(key: str) -> int | None:
    if key in _MODEL_RANK:
        return _MODEL_RANK[key]
    # `model_args.model_name_or_path` counts after every plain key, and `teacher.model` not at all.
    section, _, last = key.rpartition(".")
    if last in _MODEL_RANK and section in ("model", "model_args", "model_config", "config", "args", "hparams"):
        return len(_MODEL_RANK) + _MODEL_RANK[last]
    return None


def _pairs(name: str) -> dict[str, str]:
    if _RAY_END.search(name):
        name = _RAY_START.sub("", _RAY_END.sub("", name))
    first, *rest = name.split("=")
    if not rest or not (opening := _LAST_KEY.search(first)):
        return {}
    pairs, key, pending = {}, opening[0], ""
    for between in rest[:-1]:
        if parted := next((match for form in _VALUE_THEN_KEY if (match := form.fullmatch(between))), None):
            pairs[key], key, pending = pending + parted[1], parted[2], ""
        else:
            pending += between + "="
    pairs[key] = pending + rest[-1]
    return {key: value for key, value in pairs.items() if value}


@lru_cache
def _compile_pattern(pattern: str) -> tuple[re.Pattern[str], list[str]]:
    """`{name}` and `*` match within one folder name, `**/` any number of folders. Deeper folders may follow."""
    parts, names = [], []
    for piece in re.split(r"(\{[^{}/]+\}|\*\*/|\*+)", re.sub(r"(/\*+)+$", "", pattern.strip("/"))):
        if re.fullmatch(r"\{[^{}/]+\}", piece):
            names.append(piece[1:-1])
            parts.append("([^/]+?)")
        elif "{" in piece or "}" in piece:
            raise UsageError(f"path_pattern {pattern!r} has a stray brace. Write it like '{{team}}/{{project}}/*'.")
        elif piece.startswith("*"):
            parts.append("(?:[^/]+/)*?" if piece == "**/" else "[^/]*")
        else:
            parts.append(re.escape(piece))
    # A pattern that ends in `/*` asks for something below its last name.
    return re.compile("".join(parts) + ("/" if pattern.rstrip("/").endswith("/*") else "(?:/|$)")), names


@lru_cache(maxsize=1 << 14)
def _is_secret(key: str) -> bool:
    snake = re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key)).lower().strip("_")
    return bool(_SECRET_KEY.search(snake)) or key.lower().endswith(".token")


def _redacted(key: str, value: Param) -> Param:
    if isinstance(value, bool):
        return value
    if _is_secret(key):
        return value if str(value).lower() in _NO_VALUE else REDACTED
    return _redacted_text(value) if isinstance(value, str) and len(value) > 4 else value


def _redacted_text(text: str) -> str:
    text = _SECRET_TEXT.sub(REDACTED, _URL_PASSWORD.sub(rf"\1{REDACTED}", text))
    kept, done = [], 0
    for match in _ASSIGNED.finditer(text):
        key = match[1] or match[2]
        if match.start() < done or not (_is_secret(key) or key.lower() in ("sig", "signature", "x-amz-signature")):
            continue
        value = _ASSIGNED_VALUE.match(text, match.end())
        if value and value[0].lower() not in _NO_VALUE and not value[0].startswith("--"):
            kept += [text[done : match.end()], REDACTED]
            done = value.end()
    return "".join(kept) + text[done:]
