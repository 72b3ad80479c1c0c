"""Trackio's databases, and the fragments that it writes instead on network file systems.

`reader.py` yields a log for each run in either.
"""

import re

from runlake.pipelines.model.formats import SQLITE_FILES, Format

_WRITER_FOLDER = r"/inbox/[0-9a-f]{16}"
FRAGMENTS = rf"{_WRITER_FOLDER}/\d{{8}}\.jsonl$"


def trackio_dir(folder: str) -> str | None:
    """If `folder` holds fragments, return the folder of the databases that Trackio will import them into.

    Otherwise return None.
    """
    return match[1] if "/inbox/" in folder and (match := re.fullmatch(f"(.*){_WRITER_FOLDER}", folder)) else None


FORMAT = Format(
    "trackio",
    version=2,
    reader=f"{__name__}.reader",
    paths=f"{SQLITE_FILES}|{FRAGMENTS}",
    priority=4,
    matches_whole_path=True,
    is_store=True,
    has_run_ids=True,
    journal="-wal",
    run_folder=trackio_dir,
)
