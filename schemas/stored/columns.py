"""The columns and the sets of values that several tables or views share."""

from runlake.schemas.table import Column

SPLITS = ("train", "eval", "test", "summary")
STATES = ("running", "stalled", "stopped", "finished", "failed")
SEVERITIES = ("info", "warning", "error")
DOUBT_KINDS = ("unread", "several_runs", "same_run", "not_training", "guessed_step", "guessed_split")
"""In order of severity, worst first."""
TOKEN_METRICS = ("num_input_tokens_seen", "num_tokens", "tokens_seen", "total_tokens", "consumed_tokens", "tokens")
"""The metrics that `runs.tokens` can come from, by preference."""
FINAL_EVALUATION = "^(eval|val|valid|validation)_"
"""A pattern for the prefix of a `summary` metric that is the final value of an `eval` metric."""

REVISION = Column("revision", "integer", "One written version of a run or file. Never reused.", minimum=0)
SPLIT = Column("split", "label", "The part of training that was measured.", choices=SPLITS)
METRIC = Column("metric", "label", "The name in lower snake case, comparable across frameworks.")
STEP = Column("step", "integer", "Position in the run, counted in the run's `step_unit`.", minimum=0)
