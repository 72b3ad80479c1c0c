"""TensorBoard's event files. A file goes in, and a log of its scalars, hparams and restarts comes out.

Read `reader.py` first. `frames.py` finds the records, `events.py` decodes them, and `folders.py` finds the file's run.
"""

import re

from runlake.pipelines.model.formats import Format
from runlake.pipelines.model.vocabulary import split_words

_PART_OF_RUN = re.compile(rf"(.*?)/({split_words()}|runs/[A-Z][a-z][a-z]\d\d_\d\d-\d\d-\d\d[^/]*(/[^/]+)?)")


def _parent_run(folder: str) -> str | None:
    """Return the run's folder if `folder` is Keras's subfolder for a split, or the Trainer's for an attempt.

    Otherwise return None.
    """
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
