"""The tables that are kept as Parquet.

A commit adds, replaces or removes rows of the tables in `BY_KEY`, such as `runs`, `files` and `tags`, by their
key. Every other table only gains rows: they carry the `revision` of their run or file, and count only while that is
its current one. The points of a run that has only grown keep the revision that they had.
"""

from dataclasses import replace

from runlake.schemas.table import Column, Table

SPLITS = ("train", "eval", "test", "summary")
STATES = ("running", "stalled", "stopped", "finished", "failed")
SEVERITIES = ("info", "warning", "error")
DOUBT_KINDS = ("unread", "several_runs", "same_run", "not_training", "guessed_step", "guessed_split")
"""In order of severity, worst first."""
TOKEN_COUNTERS = ("num_input_tokens_seen", "num_tokens", "tokens_seen", "total_tokens", "consumed_tokens", "tokens")
"""The metrics that `runs.tokens` can come from, by preference."""
FINAL_EVALUATION = "^(eval|val|valid|validation)_"
"""A pattern for the prefix of a `summary` metric that is the final value of an `eval` metric."""

REVISION = Column("revision", "integer", "One written version of a run or file. Never reused.", minimum=0)
SPLIT = Column("split", "label", "The part of training that was measured.", choices=SPLITS)
METRIC = Column("metric", "label", "The name in lower snake case, comparable across frameworks.")
STEP = Column("step", "integer", "Position in the run, counted in the run's `step_unit`.", minimum=0)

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

RUN_METRICS = Table(
    "run_metrics",
    grain="run, split and metric",
    key=("revision", "split", "metric"),
    order=("revision", "split", "metric"),
    columns=(
        REVISION,
        SPLIT,
        METRIC,
        Column("points", "integer", "How many points it has.", minimum=1),
        Column("non_finite", "integer", "How many of them are NaN or infinite.", minimum=0),
        Column("first_step", "integer", "Step of the first point.", minimum=0),
        Column("last_step", "integer", "Step of the last point.", minimum=0),
        Column("first_value", "number", "The first value."),
        Column("last_value", "number", "The last value."),
        Column("min_value", "number", "The lowest finite value.", nullable=True),
        Column("max_value", "number", "The highest finite value.", nullable=True),
        Column("mean_value", "number", "The mean of the finite values.", nullable=True),
        Column("goal", "text", "Whether lower or higher is better.", nullable=True, choices=("min", "max")),
        Column("best_value", "number", "The best finite value, if there is a goal.", nullable=True),
        Column("best_step", "integer", "The first step with the best value.", nullable=True, minimum=0),
        Column(
            "rank_value",
            "number",
            "What the run is ranked by. For a training metric that is the mean of its last stretch if that is noisy, "
            "or else its last value. For any other it is the best value, or the last if there is no goal.",
            nullable=True,
        ),
        Column(
            "main_reason",
            "text",
            "Why it is the main metric: the `setting` names it, the `trainer` monitors it, or it is the run's "
            "best-known `score`, its `reward` or its `loss`.",
            nullable=True,
            choices=("setting", "trainer", "score", "reward", "loss"),
        ),
        Column(
            "main_goal",
            "text",
            "Whether lower or higher is better: the metric's goal, or else the direction that the trainer states.",
            nullable=True,
            choices=("min", "max"),
        ),
        Column(
            "replaces_loss",
            "boolean",
            "Whether `runs` and `sweep` rank by it even if the run has a loss: it was chosen for that, or the loss "
            "chases a moving target.",
            nullable=True,
        ),
    ),
)

FINDINGS = Table(
    "findings",
    grain="thing a person should know about a run",
    order=("revision", "kind"),
    columns=(
        REVISION,
        Column("kind", "text", "What was found, such as `diverged` or `best_mismatch`."),
        Column("severity", "text", "How much it matters.", choices=SEVERITIES),
        Column("split", "text", "The split of the metric that shows it.", nullable=True, choices=SPLITS),
        Column("metric", "text", "The metric that shows it.", nullable=True),
        Column("step", "integer", "The step to look at.", nullable=True, minimum=0),
        Column("message", "text", "The numbers, and what to do."),
        Column(
            "first_seen_at",
            "time",
            "When the load began since which the run has had a finding of this kind, severity and metric. "
            "NULL if an earlier release found it.",
            nullable=True,
        ),
    ),
)

SQL_FINDINGS = Table(
    "sql_findings",
    grain="row that a query in `checks` returned",
    key=("finding_id",),
    columns=(
        Column("finding_id", "text", "The kind, the run's id and a count."),
        RUNS["run_id"],
        *FINDINGS.columns[1:],
    ),
)

FILES = Table(
    "files",
    grain="candidate file",
    key=("path",),
    columns=(
        Column("path", "text", "The file's absolute path or URL."),
        Column(
            "status",
            "text",
            "`loaded`, `skipped` (not a log), `quarantined` (looks like a log, cannot be read) "
            "or `missing` (was loaded, is gone).",
            choices=("loaded", "skipped", "quarantined", "missing"),
        ),
        Column("format", "text", "The format that its content showed.", nullable=True),
        Column("reason", "text", "Why it was skipped or quarantined.", nullable=True),
        Column("repairs", "text", "The repairs that reading it took, separated by commas.", nullable=True),
        Column("size", "integer", "Size in bytes.", minimum=0),
        Column("modified_at", "time", "When it was last written.", nullable=True),
        Column("rejected", "integer", "How many of its rows or cells were set aside as faulty.", minimum=0),
        REVISION,
        Column("signature", "text", "Size, mtime and ctime, or ETag. An equal signature means an unchanged file."),
        Column("digest", "integer", "Content hash of the last version that was loaded.", nullable=True),
        Column("digest_size", "integer", "How many bytes that hash covers.", nullable=True),
        Column("read_by", "text", "The reader's version and the settings that it was read with."),
        Column("ends_lines", "boolean", "Whether what was last loaded of it ended in a line end.", nullable=True),
        Column("checksums", "text", "For a database, each run's checksum and rejects, as JSON.", nullable=True),
        Column("doubts", "text", "What is uncertain about how it was read, as JSON.", nullable=True),
    ),
)

REJECTS = Table(
    "rejects",
    grain="row or cell set aside",
    order=("revision",),
    columns=(
        REVISION,
        Column("line", "integer", "Its line in the file, from 1.", nullable=True, minimum=1),
        Column("byte_offset", "integer", "Its position in a binary file.", nullable=True, minimum=0),
        Column("key", "text", "The column or key, if the fault is in one.", nullable=True),
        Column("raw", "text", "The start of what was set aside.", nullable=True),
        Column("reason", "text", "Why it was set aside."),
        Column("count", "integer", "How many rows or cells this row stands for.", minimum=1),
    ),
)

BENCHMARKS = Table(
    "benchmarks",
    grain="score in a results file of lm-evaluation-harness or lighteval, or in an evaluation's log",
    order=("revision",),
    columns=(
        REVISION,
        Column("step", "integer", "The step of the checkpoint that was evaluated.", nullable=True, minimum=0),
        Column("task", "text", "The task, or group of tasks."),
        Column("metric", "text", "The metric, as the harness names it."),
        Column("value", "number", "The score."),
        Column("stderr", "number", "Its standard error.", nullable=True),
        Column("filter", "text", "How answers were extracted, such as `strict-match`. Mostly `none`."),
        Column("shots", "integer", "How many examples the prompt held.", nullable=True, minimum=0),
        Column("goal", "text", "Whether lower or higher is better.", nullable=True, choices=("min", "max")),
        Column("model", "text", "The model or adapter, as the harness was given it.", nullable=True),
        Column("evaluated_at", "time", "When the evaluation began, or else when its file was written.", nullable=True),
        Column("folder", "text", "The output folder that `model` lies in.", nullable=True),
        Column(
            "partial",
            "boolean",
            "Whether only some examples were scored, as with `--limit`. NULL if an earlier release loaded it.",
            nullable=True,
        ),
        Column("model_revision", "text", "The branch, tag or commit of `model`, unless it is `main`.", nullable=True),
        Column("subfolder", "text", "The folder within `model` that was loaded.", nullable=True),
        Column("checkpoint", "text", "The name of the checkpoint that was evaluated, if one is named.", nullable=True),
    ),
)

INGESTS = Table(
    "ingests",
    grain="load that changed something",
    key=("ingest_id",),
    columns=(
        Column("ingest_id", "integer", "The load's number, from 1.", minimum=1),
        Column("started_at", "time", "When it began."),
        Column("finished_at", "time", "When it last committed."),
        Column("paths", "text", "What it was given, one path a line."),
        Column("runs_added", "integer", "New runs.", minimum=0),
        Column("runs_updated", "integer", "Runs that grew, moved or otherwise changed.", minimum=0),
        Column("points_added", "integer", "The change in the number of rows of `metrics`."),
        Column("files_loaded", "integer", "New or changed files that were loaded.", minimum=0),
        Column("files_skipped", "integer", "New or changed files that are not logs.", minimum=0),
        Column("files_quarantined", "integer", "New or changed files that could not be read.", minimum=0),
        Column("files_missing", "integer", "Loaded files that were found to be gone.", minimum=0),
        Column("rejected", "integer", "Faulty rows and cells in the new or changed files.", minimum=0),
    ),
)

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

PURGED_FILES = Table(
    "purged_files",
    grain="file that stays out because its run was purged",
    key=("path_hash",),
    columns=(
        Column("path_hash", "text", "Hash of the file's path."),
        FILES["signature"],
        Column("run_hash", "text", "Equal for the files of one run, which come back together."),
    ),
)

DOUBTS = Table(
    "doubts",
    grain="reading that may be wrong",
    key=("doubt_id",),
    columns=(
        Column("doubt_id", "text", "The kind, and the file's path or the ids of the runs."),
        Column(
            "kind",
            "text",
            "`unread` (numbers did not load), `same_run` (two runs may be one training), `several_runs` (one run may "
            "hold several), `not_training`, `guessed_step` or `guessed_split`.",
            choices=DOUBT_KINDS,
        ),
        replace(FILES["path"], description="The log that the doubt is about."),
        replace(RUNS["run_id"], nullable=True),
        Column("message", "text", "What is uncertain, and why."),
        Column("fix", "text", "The command or the `[[files]]` block that gives the other reading."),
        Column("settings", "text", "The keys of that block as JSON, without its glob.", nullable=True),
        Column("lines", "text", "A few of the lines in question, with their numbers.", nullable=True),
        Column("count", "integer", "How many lines, points or runs are at stake.", nullable=True, minimum=0),
        Column("accepted", "boolean", "Whether a user has accepted the present reading.", nullable=True),
    ),
)

BY_KEY = (DOUBTS, RUNS, RUN_PARTS, FILES, INGESTS, TAGS, PARENTS, SQL_FINDINGS, PURGED_FILES)
POINTS = (METRICS, REPLACED_POINTS)
BY_RUN = (*POINTS, PARAMS, CHECKPOINTS, SYSTEM_METRICS, RUN_METRICS, FINDINGS)
SUMMARIES = (RUNS, RUN_METRICS, FINDINGS)
"""The tables that `runlake runs` reads in full."""
BY_FILE = (REJECTS, BENCHMARKS)
STORED = {table.name: table for table in (*BY_KEY, *BY_RUN, *BY_FILE)}
