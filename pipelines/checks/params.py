"""What a run's params say: the model's name, and each value as a number."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING

from runlake.pipelines.model.vocabulary import NO_VALUE

if TYPE_CHECKING:
    from runlake.pipelines.model.training import Param

_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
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
    "model.path",
)
_MODEL_RANK = {key: rank for rank, key in enumerate(_MODEL_KEYS)}


def param_row(value: Param) -> tuple[str, float | None]:
    """Return a param's value as text, and as a finite number or None. A boolean gives "true" or "false", and 1 or 0."""
    text = str(value)
    # MLflow and folder names hold a boolean as text.
    if text in ("True", "true", "False", "false"):
        return text.lower(), float(text.lower() == "true")
    number = float(text) if _NUMBER.fullmatch(text.strip()) else math.nan
    return text, number if math.isfinite(number) else None


def model_of(params: Mapping[str, Param]) -> str | None:
    named = []
    for key, value in params.items():
        if isinstance(value, str) and (rank := _model_rank(key)) is not None and value.strip().lower() not in NO_VALUE:
            named.append((rank, key, value))
    return min(named)[2] if named else None


@lru_cache(maxsize=1 << 14)
def _model_rank(key: str) -> int | None:
    # Of the several models in RL, the actor is the one that is trained.
    key = re.sub(r"^(?:actor|policy)\w*\.(?=model\.)", "", key)
    if key in _MODEL_RANK:
        return _MODEL_RANK[key]
    # `model_args.model_name_or_path` counts, and `teacher.model` does not.
    section, _, last = key.rpartition(".")
    if last in _MODEL_RANK and section in ("model", "model_args", "model_config", "config", "args", "hparams"):
        return _MODEL_RANK[last]
    return None
