"""The tables that the checks compute: a summary of each metric, the token counters, and the findings."""

from dataclasses import replace

from runlake.schemas.stored.columns import METRIC, REVISION, SEVERITIES, SPLIT, SPLITS
from runlake.schemas.stored.runs import RUNS
from runlake.schemas.table import Column, Table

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

TOKEN_COUNTERS = Table(
    "token_counters",
    grain="run and stretch of steps in which its running count of tokens does not restart",
    key=("revision", "first_step"),
    order=("revision", "first_step"),
    columns=(
        REVISION,
        Column("first_step", "integer", "Step of the stretch's first count.", minimum=0),
        Column("last_step", "integer", "Step of its last count.", minimum=0),
        replace(METRIC, description="The training metric that counts the tokens."),
        Column("tokens_before", "number", "The tokens of earlier stretches. Add it to a count to get the total."),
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
