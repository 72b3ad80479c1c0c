"""Which params set two trainings apart.

Settings do: numbers, and the names of datasets, models and optimizers. Output paths, times and a run's own name do not.
"""

import re
from collections.abc import Mapping
from functools import lru_cache

from runlake.common.redaction import REDACTED, redact
from runlake.pipelines.model.param_roles import is_incidental
from runlake.pipelines.model.training import Param, Training
from runlake.pipelines.model.vocabulary import planned_unit, role, snake

_OF_THE_MACHINE = re.compile(r"(^|_)workers($|_)")
_RESUMING = re.compile(
    r"resum|restor|ckpt|checkpoint|(^|_)(load|pretrained|weights|continue|init_from|start_(epoch|step|iter))"
    r"|(^|_)(log|logging|save|eval|val|print)_(steps|every|freq)|(^|_)(interval|t_max)$"
)
_CHECKPOINT = re.compile(r"checkpoint|ckpt|\.pth?$|(^|/)(weights|last|(global_)?(step|epoch|iter)[-_=]?\d+)$")
_CORE = re.compile(r"(^|_)(lr|learning_rate|batch_size|seed|weight_decay)$")
_UNKNOWN = ("", "none", "null", REDACTED)
_PUNCTUATION = re.compile(r"""[\s'"()\[\]{}…]|\.\.\.$""")
_DIGEST = re.compile(r"(?<=…) \(#\w{6}\)$|(?<= items), #\w{6}(?=\)$)")
_CUT_CHARACTERS = 100
"""No tracker cuts a param shorter than this."""


def differing_params(
    first: Mapping[str, Param], second: Mapping[str, Param], resuming: bool = False, across_loggers: bool = False
) -> list[str]:
    """Return the keys of the settings that both trainings have, with different values.

    With `resuming`, ignore what a resume may change, such as the planned length and the checkpoint path. With
    `across_loggers`, ignore the planned length: one logger may keep it as given (`max_steps=-1`), and another as
    computed.
    """
    unequal = (key for key in first.keys() & second.keys() if first[key] != second[key])
    stated = (key for key in unequal if not (is_incidental(key, first[key]) and is_incidental(key, second[key])))
    settings = (key for key in stated if not _may_change(key, resuming, resuming or across_loggers))
    differing = {key for key in settings if _differ(first[key], second[key], resuming)}
    if resuming and differing:
        # Ignore a param that mirrors the planned length, such as a scheduler's total steps.
        plans = {(first[key], second[key]) for key in first.keys() & second.keys() if _is_plan(key)}
        differing = {key for key in differing if is_core(key) or (first[key], second[key]) not in plans}
    if across_loggers:
        # Loggers may use one key for a flag and for a path, as in `val=True` and `val=data/val`.
        differing = {key for key in differing if not _is_switch_and_path(first[key], second[key])}
    return sorted(differing)


def _is_switch_and_path(*values: Param) -> bool:
    texts = [str(value).lower() for value in values]
    return any(text in ("true", "false") for text in texts) and any("/" in text for text in texts)


def settings_differ(stored: Training, read: Training) -> bool:
    """Return whether a log that was just read has other settings than the stored segment that it resembles."""
    own = stored.metadata.earlier_params or stored.params
    return bool(own and differing_params(own, redact(read.params), resuming=True))


def is_core(key: str) -> bool:
    """Return whether the param is a learning rate, batch size, seed or weight decay, which frameworks never rewrite."""
    return _CORE.search(snake(key)) is not None


def resumed_folder(params: Mapping[str, Param]) -> str | None:
    """Return the run folder that the params say to resume from: `out` for `out/checkpoint-500`.

    None if they name none.
    """
    for key, value in params.items():
        if isinstance(value, str) and "/" in value and _names_a_resume(key):
            names = [name for name in value.split("/") if name.strip(".")]
            while names and _CHECKPOINT.search(names[-1].lower()):
                names.pop()
            return "/".join(names) or None
    return None


@lru_cache(maxsize=1 << 14)
def _names_a_resume(key: str) -> bool:
    return re.search(r"resum|restor|(^|_)ckpt_path$", snake(key)) is not None


def _differ(first: Param, second: Param, resuming: bool) -> bool:
    """Return whether two param values differ in more than spelling.

    `['a']` equals `["a"]`, `1` equals `1.0`, and `/mnt/bert` equals `bert`. An unknown value differs from nothing.
    """
    # Two loggers write one long value in different ways, so its hashes prove nothing.
    texts = [_DIGEST.sub("", str(value)).lower().replace("\\", "/") for value in (first, second)]
    if any(text in _UNKNOWN or re.fullmatch(r"\(\d+ items\)", text) for text in texts):
        return False
    if resuming and any(map(_CHECKPOINT.search, texts)):
        return False
    short, long = sorted((_PUNCTUATION.sub("", text.rstrip("/").rpartition("/")[2]) for text in texts), key=len)
    if min(map(len, texts)) >= _CUT_CHARACTERS and _PUNCTUATION.sub("", max(texts, key=len)).startswith(
        _PUNCTUATION.sub("", min(texts, key=len))
    ):
        return False
    ours, theirs = short.rstrip(",").split(","), long.rstrip(",").split(",")
    return len(ours) != len(theirs) or any(map(_items_differ, ours, theirs))


def _items_differ(first: str, second: str) -> bool:
    try:
        a, b = (float({"true": "1", "false": "0"}.get(text, text)) for text in (first, second))
    except ValueError:
        # One logger prints an enum as `SchedulerType.LINEAR`, and another as `linear`.
        return not (f".{first}".endswith(f".{second}") or second.endswith(f".{first}"))
    return first != second and a != b and (a.is_integer() or abs(a - b) > 1e-6 * abs(a))


@lru_cache(maxsize=1 << 14)
def _may_change(key: str, resuming: bool, plans_may_differ: bool) -> bool:
    name = snake(key)
    is_plan = plans_may_differ and _is_plan(key)
    return bool(is_plan or _OF_THE_MACHINE.search(name) or (resuming and _RESUMING.search(name)))


@lru_cache(maxsize=1 << 14)
def _is_plan(key: str) -> bool:
    last = key.rpartition(".")[2]
    return bool(planned_unit(last)) or role(last).kind in ("step", "epoch", "planned_steps", "planned_epochs")
