"""Archives found inside a folder. They give no log, since only an archive that is named directly is opened.

`reader.py` skips each one with a hint on how to load it.
"""

from runlake.pipelines.model.formats import Format

# Stable-Baselines3 saves checkpoints as `_steps.zip`. A bare `.tar` is mostly weights, or a dataset's shard.
FORMAT = Format("archive", version=1, reader=f"{__name__}.reader", paths=r"(?<!_steps)\.(zip|tar\.gz|tgz)$", priority=9)
