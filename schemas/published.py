"""The tables and macros that users query. Each is defined by a file of the same name in `warehouse/views`."""

from dataclasses import replace

import runlake.schemas.stored as stored
from runlake.schemas.table import Column, Table, Type

SQL_TYPES: dict[Type, str] = {
    "text": "VARCHAR",
    "label": "VARCHAR",
    "integer": "BIGINT",
    "number": "DOUBLE",
    "boolean": "BOOLEAN",
    "time": "TIMESTAMP WITH TIME ZONE",
    "texts": "VARCHAR[]",
    "integers": "BIGINT[]",
}


def _pick(table: Table, names: str) -> tuple[Column, ...]:
    return tuple(table[name] for name in names.split())


def _before_revision(table: Table) -> tuple[Column, ...]:
    """Return the public columns of `runs` or `files`: those declared before `revision`. The rest are internal."""
    return table.columns[: table.names.index("revision")]


def _of_run(table: Table, names: str, key: str = "") -> Table:
    """Declare the published form of a stored table: `run_id` and `run`, followed by the columns in `names`.

    `names` and `key` are separated by spaces. With a `key`, the table's key is `run_id` and those columns.
    """
    return Table(table.name, table.grain, (*_RUN, *_pick(table, names)), ("run_id", *key.split()) if key else ())


def _wide(name: str, grain: str, metrics: dict[str, str]) -> Table:
    axes = (stored.STEP, stored.RUNS["step_unit"], *_pick(stored.METRICS, "epoch wall_time"))
    values = (Column(metric, "number", description, nullable=True) for metric, description in metrics.items())
    return Table(name, grain, (*_RUN, *axes, *values), ("run_id", "step"))


_RUN = _pick(stored.RUNS, "run_id run")
_POINT = "split metric step value epoch wall_time key"

_TABLES = (
    replace(
        stored.RUNS,
        columns=(
            *_before_revision(stored.RUNS),
            Column(
                "state",
                "text",
                "What the run is doing at the time of the query, from `status` and the time since it last logged: "
                "`running`, `stalled` (silent for too long with work left, for up to a day), "
                "`stopped` (any other silent run), `finished` or `failed`.",
                choices=stored.STATES,
            ),
            *_pick(stored.RUNS, "last_seen_at eta error"),
            Column("device_hours", "number", "`runtime_s` in hours, times `hyperparameters.devices`.", nullable=True),
        ),
    ),
    _of_run(stored.METRICS, _POINT, key="split metric step"),
    _of_run(stored.REPLACED_POINTS, _POINT),
    _of_run(stored.PARAMS, "key value number", key="key"),
    Table("hyperparameters", "run", (*_RUN, *stored.HYPERPARAMETERS), ("run_id",)),
    Table(
        "provenance",
        grain="run",
        key=("run_id",),
        columns=(
            *_RUN,
            *stored.PROVENANCE,
            replace(stored.PARENTS["parent_run_id"], nullable=True),
            Column("parent_run", "text", "That run's name.", nullable=True),
            stored.PARENTS["parent_step"],
        ),
    ),
    _of_run(stored.TAGS, "key value tagged_at"),
    _of_run(stored.CHECKPOINTS, "step path on_disk abandoned bytes has_weights logged_step complete doubt", key="path"),
    _of_run(
        stored.RUN_METRICS,
        " ".join(stored.RUN_METRICS.names[1 : stored.RUN_METRICS.names.index("main_reason")]),
        key="split metric",
    ),
    Table(
        "main_metrics",
        grain="run that has a metric which says how good it is",
        key=("run_id",),
        columns=(
            *_RUN,
            *_pick(stored.RUN_METRICS, "split metric"),
            replace(stored.RUN_METRICS["main_goal"], name="goal"),
            replace(stored.RUN_METRICS["rank_value"], name="value", nullable=False),
            replace(stored.RUN_METRICS["main_reason"], name="reason", nullable=False),
            replace(stored.RUN_METRICS["replaces_loss"], nullable=False),
        ),
    ),
    _of_run(stored.TOKEN_COUNTERS, "metric first_step last_step tokens_before", key="first_step"),
    Table(
        "system_metrics",
        stored.SYSTEM_METRICS.grain,
        (
            *_RUN,
            stored.SYSTEM_METRICS["metric"],
            Column("node", "text", "The tracker's label for the machine, if several report to one run.", nullable=True),
            Column("device", "integer", "The GPU's index on its machine. NULL for CPU and memory.", nullable=True),
            *_pick(stored.SYSTEM_METRICS, "wall_time value"),
        ),
    ),
    Table(
        "best_checkpoints",
        grain="run and evaluation metric with a goal",
        key=("run_id", "metric"),
        columns=(
            *_RUN,
            *_pick(stored.RUN_METRICS, "metric goal best_value best_step"),
            Column(
                "checkpoint_step",
                "integer",
                "Step of the best checkpoint on disk whose step is certain. It is complete, if any of the run's "
                "has weights.",
                nullable=True,
            ),
            Column("checkpoint_value", "number", "The metric's value at that checkpoint.", nullable=True),
            Column("path", "text", "That checkpoint's folder or file.", nullable=True),
        ),
    ),
    replace(
        stored.BENCHMARKS,
        order=(),
        columns=(
            *(replace(column, nullable=True) for column in _RUN),
            *_pick(stored.BENCHMARKS, "step task metric value stderr filter shots goal model evaluated_at"),
            replace(stored.FILES["path"], description="The results file."),
            *_pick(stored.BENCHMARKS, "partial model_revision subfolder checkpoint"),
        ),
    ),
    _of_run(stored.FINDINGS, "kind severity split metric step message first_seen_at"),
    Table(
        "doubts",
        stored.DOUBTS.grain,
        (
            *_pick(stored.DOUBTS, "kind path"),
            *(replace(column, nullable=True) for column in _RUN),
            *_pick(stored.DOUBTS, "message fix"),
        ),
    ),
    _wide(
        "train_log",
        "run and step at which a training metric was logged",
        {
            "loss": "The training loss.",
            "learning_rate": "The learning rate.",
            "grad_norm": "The norm of the gradient.",
            "accuracy": "Accuracy on the training data.",
            "mean_token_accuracy": "The share of tokens predicted correctly.",
        },
    ),
    _wide(
        "eval_log",
        "run and step at which the run was evaluated",
        {
            "loss": "The evaluation loss.",
            "accuracy": "Accuracy.",
            "f1": "F1 score.",
            "perplexity": "The metric `perplexity`, or else `ppl`.",
            "wer": "Word error rate.",
            "bleu": "BLEU score.",
            "mean_token_accuracy": "The share of tokens predicted correctly.",
        },
    ),
    replace(stored.FILES, columns=_before_revision(stored.FILES)),
    Table("run_files", "run and a file that it came from", (*_RUN, stored.FILES["path"]), ("run_id", "path")),
    Table("rejects", stored.REJECTS.grain, (stored.FILES["path"], *stored.REJECTS.columns[1:])),
    stored.INGESTS,
)

PUBLISHED = {table.name: table for table in _TABLES}
"""The published tables by name, ordered so that each view depends only on earlier ones."""

LAST_LOADS = Table(
    "last_loads",
    "path that was given to a load",
    (
        Column("path", "text", "The folder, file or URL."),
        Column("started_at", "time", "When its last load began, whether or not that changed anything."),
        Column("finished_at", "time", "When that load ended."),
        Column("succeeded", "boolean", "Whether that load had no error, and did not find the folder emptied."),
        Column("error", "text", "What went wrong.", nullable=True),
        Column("succeeded_at", "time", "When its last successful load began.", nullable=True),
        Column("doubts", "integer", "The open doubts about files under it.", minimum=0),
        Column("quarantined", "integer", "The quarantined files under it.", minimum=0),
        Column("data_bytes", "integer", "The size of the whole warehouse's current data files.", minimum=0),
    ),
    ("path",),
)
"""This table changes even with a load that commits nothing, so it is not part of a snapshot or an export."""

MACROS = {
    "at_step": "`at_step(n)` gives `run, step, loss`: the last training loss at or before step `n`, "
    "for each run that reached it and counts in real steps.",
    "at_tokens": "`at_tokens(n)` gives `run, step, loss`: the last training loss logged within `n` training tokens, "
    "for each run that reached them and counts in real steps. A token counter that restarts on resume is added up.",
    "at_time": "`at_time(seconds)` gives `run, step, loss, estimated`: the last training loss logged within that much "
    "training time, for each run that trained so long. Gaps of over an hour in a run's clock do not count. Where "
    "only the total runtime is known, the step is `estimated` as if all steps took equally long.",
    "lineage": "`lineage(run)` gives `run_id, run, generation, parent_run, parent_step` for a run, all its ancestors "
    "and all its descendants. `generation` is 0 for the run, -1 for its parent, 1 for its children, and so on.",
    "mean_curve": "`mean_curve(run, split, metric)` gives `step, mean, spread, runs`: the mean and standard deviation "
    "of the finite values, over the runs with that run's `config_id`. A `config_id` can stand in place of the run.",
    "curve": "`curve(run, split, metric)` gives `step, value, smoothed, epoch, wall_time`, in order of step. "
    "`smoothed` is the mean of the finite values among the last 20 points; `width := 100` changes that number.",
}
