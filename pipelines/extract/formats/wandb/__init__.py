"""W&B's `run-<id>.wandb` files. A file goes in, and the log of one attempt of a run comes out.

Read `reader.py` first. `frames.py` finds the records. `summary.py`, `machine.py` and `console_text.py` read those that
are not history.
"""

import re

from runlake.pipelines.model.formats import Format

BLOCK_BYTES = 32768

_ATTEMPT = re.compile(r"(.*)/(?:offline-)?run-\d{8}_\d{6}-([^/]+)(?:/(?:files|logs))?")


def _run_folder(folder: str) -> str | None:
    """Return a name that all attempts of a run share, or None if `folder` is not an attempt's.

    Each attempt has its own folder, whose name ends in the run's id.
    """
    return f"{match[1]}/{match[2]}" if "run-" in folder and (match := _ATTEMPT.fullmatch(folder)) else None


FORMAT = Format(
    "wandb",
    version=3,
    reader=f"{__name__}.reader",
    paths=r"\.wandb$",
    priority=3,
    has_run_ids=True,
    counts_across_files=True,
    is_appended_to=True,
    block_bytes=BLOCK_BYTES,
    is_second_logger=True,
    run_folder=_run_folder,
)
