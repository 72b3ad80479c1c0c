"""TensorBoard's event files."""

import re

from runlake.pipelines.model.formats import Format
from runlake.pipelines.model.vocabulary import split_words

_PART_OF_RUN = re.compile(rf"(.*?)/({split_words()}|runs/[A-Z][a-z][a-z]\d\d_\d\d-\d\d-\d\d[^/]*(/[^/]+)?)")


def _parent_run(folder: str) -> str | None:
    """Keras writes a folder for each split, and the Trainer one for each attempt."""
    return match[1] if (match := _PART_OF_RUN.fullmatch(folder)) else None


FORMAT = Format(
    "tensorboard",
    version=3,
    reader=f"{__name__}.reader",
    paths=r"tfevents(?![^/]*\.profile-empty$)[^/]*$",
    priority=5,
    is_appended_to=True,
    # The reader finds the next record after any cut, by its checksum.
    block_bytes=1,
    is_second_logger=True,
    parent_run=_parent_run,
)
