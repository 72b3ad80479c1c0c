"""The tables of files, with their rejects, benchmark scores and doubts, and of the loads that read them."""

from dataclasses import replace

from runlake.schemas.stored.columns import (
    DOUBT_KINDS,
    REVISION,
)
from runlake.schemas.stored.runs import RUNS
from runlake.schemas.table import Column, Table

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
