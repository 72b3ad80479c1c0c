"""How many devices share one copy of the model, and so work on the same examples."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING

from runlake.pipelines.checks.params import param_row
from runlake.pipelines.model.vocabulary import snake

if TYPE_CHECKING:
    from runlake.pipelines.model.training import Param

_DEGREE = "(?:size|degree|world_size|dim|stages)"
_SPLITS_MODEL = re.compile(
    rf"(?:^|_)(?:(?:tensor|sequence|seq|context|pipeline|pipe|model|expert)_?parallel(?:ism)?(?:_{_DEGREE})?"
    rf"|(?:(?:auto)?tp|pp|cp|sp|ep|mp|ulysses|ring(?:_attn)?|pipeline)_{_DEGREE})$"
    r"|(?:^|parallel(?:ism)?_|mesh_)(?:tp|pp|cp|sp)$"
)
# These engines generate samples beside the training, on a layout of their own.
_OF_GENERATION = re.compile(r"(?:^|_)(?:vllm|sglang|rollout)_")
# The Trainer divides its processes by tp * cp * sp, and Lightning samples for each data-parallel group.
_UNDERSTOOD = re.compile(
    r"parallelism_config_(tp|cp|sp)_size$|tensor_parallel_auto(tp)_size$|strategy_init_args_(tensor)_parallel_size$"
)
_OFF = frozenset({"", "none", "null", "false", "{}", "[]"})


def devices_per_replica(params: Iterable[tuple[str, Param]]) -> int | None:
    """Multiply the degrees of tensor, sequence and context parallelism. Return None if any is not understood.

    Frameworks differ in whether such degrees nest or overlap, so only the settings in `_UNDERSTOOD` give a number.
    """
    degrees: dict[str, int] = {}
    needs_degree = False
    for key, value in params:
        # Unless it is given a degree, this strategy of Lightning's splits the model over each node's devices.
        needs_degree |= isinstance(value, str) and value.endswith("ModelParallelStrategy")
        if (axis := _axis(key)) is None or str(value).lower() in _OFF:
            continue
        degree = None if str(value).lower() == "true" else param_row(value)[1]
        if not axis and degree in (0, 1):
            continue
        if not axis or degree is None or degree < 0 or not degree.is_integer():
            return None
        known, stated = degrees.get(axis, 1), max(int(degree), 1)
        if 1 < known != stated > 1:
            return None
        degrees[axis] = max(known, stated)
    return None if needs_degree and "tensor" not in degrees else math.prod(degrees.values())


@lru_cache(maxsize=1 << 14)
def _axis(key: str) -> str | None:
    """Name the kind of parallelism that a param sets, such as `tensor`.

    Return "" if its meaning is unsure, and None if it is no such setting.
    """
    name = "_".join(map(snake, re.split(r"[./]", key)))
    if not _SPLITS_MODEL.search(name) or _OF_GENERATION.search(name):
        return None
    understood = _UNDERSTOOD.search(name)
    return "".join(understood.groups("")) if understood else ""
