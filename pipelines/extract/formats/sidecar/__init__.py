"""Sidecars: files beside a log that hold a run's settings or final results. Each gives a log with no curves.

Read `reader.py` first. `training_args.py` reads the Trainer's pickled arguments, and `pickled.py` does so safely.
"""

import re
from functools import lru_cache

from runlake.pipelines.model.formats import Format
from runlake.pipelines.model.layout import HYDRA, WANDB_METADATA, basename

TEXT_SETTINGS = (
    r"(?:train(?:ing)?_)?(?:opts?|options|args|arguments|config|h?params|hyper_?param(?:eter)?s|settings)\.txt"
)
_NAME = re.compile(
    r".*(config|args|params|opt|_results).*\.(json|ya?ml)|training_args\.bin|" + TEXT_SETTINGS, re.IGNORECASE
)
LAUNCH_FILES = (f"/{WANDB_METADATA}", f"/{HYDRA}/hydra.yaml")
"""The path endings of the files that say how a run was launched, and hold no params."""
_TAGGED = re.compile(r"(?:args|config|h?params|opt)[_-](.+)\.\w+", re.IGNORECASE)


def _sidecar_for(path: str) -> str | None:
    """Return the tag of the log that a sidecar describes, "" for any log beside it, or None if it is not a sidecar.

    `args_X.yaml` has the tag `X`: it describes `summary_X.csv` or `X.csv`, and not the other logs beside it.
    """
    return "" if path.endswith(LAUNCH_FILES) else _tag_of(basename(path))


@lru_cache(maxsize=1 << 10)
def _tag_of(name: str) -> str | None:
    if not _NAME.fullmatch(name):
        return None
    return tagged[1] if (tagged := _TAGGED.fullmatch(name)) else ""


FORMAT = Format(
    "sidecar",
    version=6,
    reader=f"{__name__}.reader",
    paths=rf"\.(json|ya?ml)$|/training_args\.bin$|/{TEXT_SETTINGS}$",
    priority=9,
    sidecar_for=_sidecar_for,
)
