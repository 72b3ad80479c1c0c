"""Tell the params that configure a training from those that only record where, when and by whom it was run.

The linker and the comparison of runs both use these rules, so that they agree on which runs have the same settings.
"""

import re
from functools import lru_cache

from runlake.pipelines.model.vocabulary import PROCESS_KEYS, snake

_PATH_WORDS = r"dirs?|directory|paths?|files?|filename|folder|root|url|uri"
_PATH_KEY = re.compile(rf"(?:^|_)(?:{_PATH_WORDS})(?:_(?:name|prefix|suffix|pattern))?$")
_INCIDENTAL = re.compile(
    r"(?:^|_)(?:uuid|timestamp|date|datetime|host|port|user|username|team|project|entity|tags?|notes?|comment|pid"
    r"|description|command|cmd|argv|version|output|(?:log|out|output|save|work|run|ckpt)dir"
    r"|(?:start|end|launch|creation|current|run|total|train|training|wall|elapsed)_time|(?:created|started|updated)_at"
    r"|(?:run|job|exp|experiment|trial|hub_model|project|save|output|out|log|host|user|group|session|ckpt|checkpoint)"
    r"_(?:id|name)|(?:run|exp|job)name|local_rank|global_rank|node_rank|process_index)$"
    r"|(?:^|_)(?:wandb|mlflow|comet|trackio|optuna|slurm|hydra|logger|paths)(?:_|$)|^tags_"
    r"|^(?:(?:args|config|cfg|hparams|opt)_)?(?:id|name|out|group|run|exp|experiment|trial|time|device|gpu|gpu_id)$"
)
_INPUT = re.compile(
    r"(?:^|_)(?:name_or_path|base_model|pretrained_model|model|backbone|data|dataset|datasets|corpus)"
    rf"(?:_(?:{_PATH_WORDS}|name|id|version|config_name))?$"
    r"|(?:^|_)(?:train|training|val|valid|validation|eval|test)_(?:paths?|files?)$"
)
_OUTPUT = re.compile(r"(?:^|_)(?:log|logs|save|saved|output|out|export|hub|cache|best|wandb|mlflow|hydra)_")
_SEED = re.compile(r"(?:^|_)(?:seeds?|random_state)$")
_FRACTION = re.compile(r"0|[01]?\.\d+|\d(?:\.\d+)?e-\d+")


def is_incidental(key: str, value: object) -> bool:
    """Return whether the param is an output path, a time or a name of the run, such as `save_dir` or `run_name`.

    `drop_path=0.1` is named like a path, but its value shows that it is a rate.
    """
    names_path, is_always_incidental = _classify_key(key)
    return is_always_incidental or (names_path and not _FRACTION.fullmatch(str(value)))


@lru_cache(maxsize=1 << 14)
def names_input(key: str) -> bool:
    """Return whether the param says which model or data is trained on, such as `backbone_name` or `train_file`."""
    name = snake(key)
    return _INPUT.search(name) is not None and not _OUTPUT.search(name)


@lru_cache(maxsize=1 << 14)
def is_seed(key: str) -> bool:
    return _SEED.search(snake(key)) is not None


@lru_cache(maxsize=1 << 14)
def _classify_key(key: str) -> tuple[bool, bool]:
    """Return whether `key` is named like a path, and whether it is incidental whatever its value."""
    if names_input(key):
        return False, False
    name = snake(key)
    return _PATH_KEY.search(name) is not None, name in PROCESS_KEYS or _INCIDENTAL.search(name) is not None
