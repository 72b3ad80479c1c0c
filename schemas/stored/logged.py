"""The tables of what a run logged or saved: points, params, checkpoints and system metrics."""

from runlake.schemas.stored.columns import METRIC, REVISION, SPLIT, STEP
from runlake.schemas.table import Column, Table

_POINT = (
    REVISION,
    SPLIT,
    METRIC,
    STEP,
    Column("value", "number", "The logged number. NaN and infinities are values."),
    Column("epoch", "number", "The epoch logged with the point.", nullable=True),
    Column("wall_time", "time", "When the point was logged.", nullable=True),
    Column("key", "label", "The name as logged."),
    Column("source", "integer", "Hash that stands for the file, or the run in a database, that it was read from."),
    Column("reader", "label", "The format and the version of the code that read it, as `csv/1`."),
)
_POINT_ORDER = ("split", "metric", "revision", "step")

METRICS = Table("metrics", "run, split, metric and step", _POINT, key=_POINT_ORDER, order=_POINT_ORDER)

REPLACED_POINTS = Table("replaced_points", "point that a later one replaced", _POINT, order=_POINT_ORDER)

PARAMS = Table(
    "params",
    grain="run and key",
    key=("revision", "key"),
    order=("revision", "key"),
    columns=(
        REVISION,
        Column("key", "text", "The param's name. Nested names are joined with dots."),
        Column("value", "text", "The value as text. Secrets are redacted."),
        Column("number", "number", "The value, if it is a number.", nullable=True),
        Column("from_path", "boolean", "Whether it was taken from the run's path."),
    ),
)

CHECKPOINTS = Table(
    "checkpoints",
    grain="checkpoint seen",
    key=("revision", "path"),
    order=("revision", "path"),
    columns=(
        REVISION,
        Column("step", "integer", "The step at which it was saved. Only an estimate if there is a `doubt`.", minimum=0),
        Column("path", "text", "The checkpoint's folder or file."),
        Column("on_disk", "boolean", "Whether it was still there, and still this run's, at the last ingest."),
        Column("abandoned", "boolean", "Whether the run resumed from an earlier checkpoint and left this one behind."),
        Column("bytes", "integer", "The size of its files, if it is on disk.", nullable=True, minimum=0),
        Column("has_weights", "boolean", "Whether its weights are there. NULL if it was never listed.", nullable=True),
        Column(
            "logged_step",
            "integer",
            "The step of the points that measure it, which Lightning counts one lower. NULL if that is uncertain.",
            nullable=True,
            minimum=0,
        ),
        Column(
            "complete",
            "boolean",
            "Whether it has weights and its save was finished. NULL if the last ingest of its run did not check that.",
            nullable=True,
        ),
        Column("doubt", "text", "Why its step is unknown, if it is.", nullable=True),
    ),
)

SYSTEM_METRICS = Table(
    "system_metrics",
    grain="run, measured quantity, device and time",
    key=("revision", "metric", "node", "device", "wall_time"),
    order=("revision", "metric", "node", "device", "wall_time"),
    columns=(
        REVISION,
        Column(
            "metric",
            "label",
            "What was measured, with its unit. `gpu_in_use` is 1 while W&B saw the run's process on that GPU.",
            choices=(
                *("gpu_utilization_percent", "gpu_memory_percent", "gpu_memory_bytes", "gpu_power_watts", "gpu_in_use"),
                *("cpu_percent", "memory_percent"),
            ),
        ),
        Column("node", "label", "The tracker's label for the machine, or empty."),
        Column("device", "integer", "The GPU's index, or -1.", minimum=-1),
        Column("wall_time", "time", "When it was measured."),
        Column("value", "number", "The measured value."),
    ),
)
