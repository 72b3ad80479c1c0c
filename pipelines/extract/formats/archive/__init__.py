"""An archive inside a folder. It is listed with a hint, since only one that is named directly is opened."""

from runlake.pipelines.model.formats import Format

# Stable-Baselines3 saves checkpoints as `_steps.zip`. A bare `.tar` is mostly weights, or a dataset's shard.
FORMAT = Format("archive", version=1, reader=f"{__name__}.reader", paths=r"(?<!_steps)\.(zip|tar\.gz|tgz)$", priority=9)
