"""Read params from a run's path, as in `lr=0.1,seed=2/metrics.csv`."""

import re
from functools import lru_cache

from runlake.pipelines.model.layout import is_within, parent
from runlake.pipelines.model.listing import is_on_hub
from runlake.pipelines.model.rows import RunRow
from runlake.pipelines.model.training import Param
from runlake.pipelines.settings import Settings, outer_roots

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


def params_of_path(run: RunRow, settings: Settings) -> dict[str, Param]:
    """Return the params in a run's path: its `key=value` pairs, and the fields of the `path_pattern` setting.

    The pattern is matched from the outermost ingested folder, even if the run's name is relative to an inner one.
    """
    # A run that is the ingested folder itself is named after it.
    base = parent(run.path) if is_within(run.root, run.path) else run.root
    outer = next((root for root in outer_roots(settings) if is_within(base, root)), base)
    return path_params(run.relative, settings.path_pattern, "" if is_on_hub(base) else base[len(outer) :])


def path_params(path_below_root: str, pattern: str | None, above_root: str = "") -> dict[str, Param]:
    """Return the `key=value` pairs in a path, of which the deepest wins, and the fields that `pattern` matches.

    `above_root` is put before the path for matching the pattern only.
    """
    params: dict[str, Param] = {}
    if "=" in path_below_root:
        for name in _EXTENSIONS.sub("", path_below_root, count=1).split("/"):
            params |= _pairs(name)
    if pattern and (match := _compile_pattern(pattern)[0].match(f"{above_root}/{path_below_root}".lstrip("/"))):
        params |= zip(_compile_pattern(pattern)[1], match.groups(), strict=True)
    return params


def _pairs(name: str) -> dict[str, str]:
    """Parse the `key=value` pairs of one file or folder name, such as `lr=0.1,seed=2`."""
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
    """Compile a `path_pattern`, and return the regular expression and the names of its fields.

    `{name}` and `*` match within one folder name, and `**/` matches any number of folders. Deeper folders may follow.
    """
    parts, names = [], []
    for piece in re.split(r"(\{[^{}/]+\}|\*\*/|\*+)", re.sub(r"(/\*+)+$", "", pattern.strip("/"))):
        if re.fullmatch(r"\{[^{}/]+\}", piece):
            names.append(piece[1:-1])
            parts.append("([^/]+?)")
        elif piece.startswith("*"):
            parts.append("(?:[^/]+/)*?" if piece == "**/" else "[^/]*")
        else:
            parts.append(re.escape(piece))
    # A pattern that ends in `/*` asks for something below its last name.
    return re.compile("".join(parts) + ("/" if pattern.rstrip("/").endswith("/*") else "(?:/|$)")), names
