"""Which params set two trainings apart."""

import re
from collections.abc import Mapping
from functools import lru_cache

from runlake.pipelines.model.training import Param
from runlake.pipelines.model.vocabulary import PROCESS_KEYS, planned_unit, role, snake
from runlake.redaction import REDACTED

_CIRCUMSTANCE = re.compile(
    r"(^|_)(dirs?|path|file|folder|root|url|uri|uuid|timestamp|date|host|port|user|project|entity|tags?|notes?"
    r"|comment|command|cmd|argv|wandb|mlflow|slurm|(log|out|output|save|work)dir)($|_)"
    r"|(?<!model_)name$|(^|_)(time|version|output)$|^(id|out|group)$|(run|job|exp|experiment|trial)_id$"
)
_UNKNOWN = ("", "none", "null", REDACTED)
_RESUMING = re.compile(r"resum|restor|ckpt|checkpoint|(^|_)(load|init|start|pretrained|weights|continue|model$)")


def differing_params(
    first: Mapping[str, Param], second: Mapping[str, Param], resuming: bool = False, across_loggers: bool = False
) -> list[str]:
    """The params that both have with different values, apart from paths, names and times.

    One logger may keep the plan as it was given (`max_steps=-1`), and another as it was worked out.
    """
    differing = (key for key in first.keys() & second.keys() if _differ(first[key], second[key]))
    return sorted(key for key in differing if _matters(key, resuming, resuming or across_loggers))


def _differ(first: Param, second: Param) -> bool:
    texts = [str(value).lower() for value in (first, second)]
    if texts[0] == texts[1] or any("/" in text or "\\" in text or text in _UNKNOWN for text in texts):
        return False
    try:
        a, b = (float({"true": "1", "false": "0"}.get(text, text)) for text in texts)
    except ValueError:
        return True
    return a != b and (a.is_integer() or abs(a - b) > 1e-6 * abs(a))


@lru_cache(maxsize=1 << 14)
def _matters(key: str, resuming: bool, plans_may_differ: bool) -> bool:
    name = snake(key)
    if name in PROCESS_KEYS or _CIRCUMSTANCE.search(name):
        return False
    last = key.rpartition(".")[2]
    is_plan = planned_unit(last) or role(last).kind in ("step", "epoch", "planned_steps", "planned_epochs")
    return not ((plans_may_differ and is_plan) or (resuming and _RESUMING.search(name)))
