"""The tables of runs and their segments, and of their tags and parents."""

from dataclasses import replace

from runlake.schemas.stored.columns import (
    REVISION,
)
from runlake.schemas.table import Column, Table

HYPERPARAMETERS = (
    Column("learning_rate", "number", "The learning rate that was set, before any schedule.", nullable=True),
    Column(
        "effective_batch_size",
        "integer",
        "Examples in one update of the weights, over all devices and accumulated batches.",
        nullable=True,
    ),
    Column("seed", "integer", "The random seed.", nullable=True),
    Column("optimizer", "text", "The optimizer in lower case, without its implementation, as `adamw`.", nullable=True),
    Column("weight_decay", "number", "The weight decay.", nullable=True),
    Column("devices", "integer", "How many devices trained, on all nodes. A CPU counts as one.", nullable=True),
    Column(
        "config_id",
        "text",
        "Equal for runs whose params differ only in seed, paths, names and times. NULL if there are no others.",
        nullable=True,
    ),
)
"""These columns are stored in `runs`, because a view would have to hash every param of every run for each query."""

PROVENANCE = tuple(
    Column(name, "text", description, nullable=True)
    for name, description in {
        "username": "Who launched it, by the tracker's or the params' account. W&B may know only an e-mail address.",
        "file_owner": "The account that owns its log, if that is a local file. A copy belongs to whoever made it.",
        "host": "The machine that it ran on.",
        "git_commit": "The commit that was checked out. It may have had uncommitted changes.",
        "git_remote": "The address of the repository. Secrets are redacted.",
        "command": "The script and its arguments, as far as they were recorded. Secrets are redacted.",
        "job_id": "The scheduler's number for its job.",
        "gpu": "The model of the machine's GPUs.",
        "project": "Its project in W&B or Trackio, or its experiment in MLflow.",
    }.items()
)

RUNS = Table(
    "runs",
    grain="training",
    key=("run_id",),
    columns=(
        Column("run_id", "text", "Opaque identifier of the run. It never changes."),
        Column("run", "text", "Unique, readable name of the run. It can change."),
        Column("root", "text", "The ingested folder that the name is relative to."),
        Column("path", "text", "The run's folder, or its file if it has no folder of its own."),
        Column("format", "text", "Format of the run's main log."),
        Column(
            "status",
            "text",
            "What the log says: `finished`, `incomplete` (short of its planned steps), `failed` or `unknown` (no plan "
            "and no end logged). `state` says whether the run is still going, so an `unknown` run can be `running`.",
            choices=("finished", "incomplete", "failed", "unknown"),
        ),
        Column("superseded", "boolean", "Whether a later training was written to the same place."),
        Column("duplicate_of", "text", "If this run is a copy, the `run_id` of the original.", nullable=True),
        Column("model", "text", "The model's name, from the run's params.", nullable=True),
        Column("step_unit", "text", "What `step` counts.", choices=("step", "epoch", "row")),
        Column("last_step", "integer", "The last step reached, logged or not.", nullable=True, minimum=0),
        Column("max_steps", "integer", "The planned number of steps.", nullable=True, minimum=1),
        Column("progress", "number", "`last_step` over `max_steps`, at most 1.", nullable=True, minimum=0, maximum=1),
        Column("last_epoch", "number", "The last epoch reached.", nullable=True),
        Column("points", "integer", "The run's rows in `metrics`.", minimum=0),
        Column("final_loss", "number", "The last training loss.", nullable=True),
        Column("best_eval_loss", "number", "The lowest finite evaluation loss, final results included.", nullable=True),
        Column("tokens", "integer", "Training tokens seen, summed over resumes.", nullable=True, minimum=0),
        Column(
            "runtime_s",
            "number",
            "Training time in seconds, summed over the attempts that its logs time.",
            nullable=True,
        ),
        Column("total_flos", "number", "The trainer's estimate of floating-point operations.", nullable=True),
        Column(
            "reported_train_batch_size",
            "integer",
            "Batch size as logged. The Trainer's leaves out other processes and gradient accumulation.",
            nullable=True,
        ),
        Column("reported_best_metric", "number", "The value that the trainer took for its best.", nullable=True),
        Column("reported_best_checkpoint", "text", "The checkpoint that the trainer took for its best.", nullable=True),
        Column("started_at", "time", "When training began, if the log has a clock.", nullable=True),
        Column("modified_at", "time", "When the run's newest log was last written.", nullable=True),
        REVISION,
        Column("log_dir", "text", "The folder or file in which a new training of this format supersedes the last."),
        Column("relative", "text", "The run's preferred name, from its path below `root`."),
        Column("attached", "boolean", "Whether a log on disk still held the run when its folder was last read."),
        Column("part", "text", "Tells apart the runs of one file, such as a seed. Empty if there is none."),
        Column("stem", "text", "The name without its `#N`."),
        Column("number", "integer", "The N of `#N`, given when the run is first superseded.", nullable=True, minimum=1),
        Column("first_entry_hash", "integer", "Hash of the main log's first entry, by which a moved run is found."),
        Column("fingerprint", "integer", "Hash of the run's points, by which a copy is found."),
        Column("content", "integer", "Hash of all that is stored under `revision`."),
        Column("metadata", "text", "What the logs say of the run as a whole, as JSON."),
        Column("files", "texts", "The files that the run came from, its main log first."),
        Column("digests", "integers", "Content hashes of those files when they were last read."),
        Column("forgotten", "boolean", "Whether the run was forgotten. The row keeps it out until its logs change."),
        Column(
            "checked_by", "text", "Hash of the check versions and settings that it was checked with.", nullable=True
        ),
        Column(
            "samples",
            "text",
            "A few values of its curves as base64, to find other logs of one training.",
            nullable=True,
        ),
        Column("keys_hash", "integer", "Hash of its format and the names of its curves.", nullable=True),
        Column("late_start", "integer", "Its first step, if that is late enough for a resume.", nullable=True),
        Column(
            "merged_into", "text", "For a composed run and each of its segments, that run's `run_id`.", nullable=True
        ),
        Column("evidence", "text", "How it relates to other runs and why, as JSON.", nullable=True),
        Column("joins", "texts", "Why its files were read as one log.", nullable=True),
        Column("aliases", "texts", "The names and ids of the runs that turned out to be this one.", nullable=True),
        *HYPERPARAMETERS,
        Column(
            "last_seen_at",
            "time",
            "When it last logged: by its own clock, or by its file's time when a load saw it grow.",
            nullable=True,
        ),
        Column(
            "stalls_at", "time", "When it counts as silent, judged by its usual interval between points.", nullable=True
        ),
        Column("eta", "time", "When it should reach `max_steps` at its recent pace, while it runs.", nullable=True),
        Column("error", "text", "The line of its output that says why it failed.", nullable=True),
        Column("points_revision", "integer", "The revision of its points, if that is an earlier one.", nullable=True),
        Column("appended", "integer", "How many points were appended to that revision.", nullable=True, minimum=0),
        Column(
            "sources",
            "integers",
            "Pairs of a `source` as stored with those points and its current value.",
            nullable=True,
        ),
        Column("former_paths", "texts", "Each `path` that it was moved from.", nullable=True),
        Column("run_folder", "text", "The folder whose files were read together with its log.", nullable=True),
        Column("sequence", "integer", "Its place among the segments of its log, oldest first.", nullable=True),
        Column(
            "begins", "text", "How the segment begins in its log, which says why the log was cut there.", nullable=True
        ),
        Column(
            "family",
            "text",
            "The path stem shared with files that may hold other parts of the training.",
            nullable=True,
        ),
        Column("resumes_from", "text", "The folder of the checkpoint that its params say to resume.", nullable=True),
        Column("corrections", "texts", "The number, command and side of each `merge` or `split`.", nullable=True),
        Column("links_fixed", "boolean", "Whether it keeps its links until its log is read again.", nullable=True),
        Column("has_work_left", "boolean", "Whether its plan or its tracker shows that more is due.", nullable=True),
        *PROVENANCE,
        Column("tracker_tags", "texts", "Its tracker's tags, each as `KEY` or `KEY=VALUE`.", nullable=True),
        Column("starts_from", "texts", "The paths that its params give for its weights, best first.", nullable=True),
        Column("output_dir", "text", "The folder that its params say it saves to.", nullable=True),
        Column("forked_from", "text", "The tracker's id of the run that it was forked from.", nullable=True),
        Column("fork_step", "integer", "The step of that fork.", nullable=True, minimum=0),
    ),
)

RUN_PARTS = replace(RUNS, name="run_parts", grain="segment that a row of `runs` is composed from")

TAGS = Table(
    "tags",
    grain="tag of a run",
    key=("tag_id",),
    columns=(
        Column("tag_id", "text", "The run's id and the key."),
        Column("run_id", "text", "The id that the run had when it was tagged."),
        Column(
            "key", "text", "The tag's name. A run has one value for it, unless runs with different ones were merged."
        ),
        Column("value", "text", "Its text, if it has any.", nullable=True),
        Column("tagged_at", "time", "When it was set."),
        Column("removed", "boolean", "Whether the row only hides a tracker's tag with this key.", nullable=True),
    ),
)

PARENTS = Table(
    "parents",
    grain="run that began from another",
    key=("run_id",),
    columns=(
        RUNS["run_id"],
        Column("parent_run_id", "text", "The run whose weights it began from."),
        Column("parent_step", "integer", "The parent's step at which it began.", nullable=True, minimum=0),
    ),
)
