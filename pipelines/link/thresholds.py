"""Every threshold that a verdict of the linker depends on. The tests try each from both sides.

The limits in `candidates.py` are not among them: those bound the cost of the search, and a search that they cut short
is recorded.
"""

# Two logs of the same steps

PROOF_DIGITS = 6.0
"""How many digits two curves must share to rule out chance. Three losses with four decimals have about this many."""
MAX_DIGITS_A_POINT = 4.0
"""One point counts for at most this many digits, since the runs of a sweep can share an exact value."""
MIN_DISTINCT_SCORES = 5
"""The distinct values that a metric other than a loss needs to prove a match. Scores often coincide."""
SAME_CALL_S = 0.25
"""Values that two loggers wrote within this many seconds are taken to come from one logging call."""
RERUN_GAP_S = 20.0
"""Equal values in one format, written more than this many seconds apart, are from a rerun with the same seed."""
MIN_SHIFTED_MATCH = 3
"""In one run folder, how many values in a row must agree where one log lacks the start of the other."""
MIN_PLACED_SHARE = 0.5
"""In one run folder, the share of a log's points that must have a step on the axis of the run that it joins."""

# Parts of one run

PART_LEAD_S = 600.0
"""A file that ends more than this many seconds before a run starts is left over, and not a part of that run."""
PART_REACH = 2.0
"""A file whose last step is more than this many times the run's last step is not a part of that run."""

# Resumes

LATE_INTERVALS = 1.5
"""A log starts late if its first step is more than this many of its logging intervals from step 0."""
EARLIEST_SHARE = 0.05
"""A resume must start past this share of the earlier attempt's steps. An earlier start is a new training."""
MISSED_POINTS = 3
"""A killed process loses what its logger had not flushed, so a resume may begin this many points past its end."""
CLOCK_SKEW_S = 5.0
"""The clock error allowed, in seconds: a resume may seem to start this long before the earlier attempt ended."""
NEAR_SHARE = 0.15
NOISE_WIDTHS = 4.0
"""A resume's first values must be within this share of the earlier curve's level, or this many times its noise."""
REPEATED_DIGITS = 5.0
"""How many digits a late log must repeat of another log's values to prove that it resumes that log."""
ABANDONED_SHARE = 0.5
"""A resume counts as starting where the earlier attempt stopped if it replaces less than this share of its points."""
RETRY_SHARE = 0.25
"""Of two launches from one checkpoint, the first was a failed try if it did less than this share of the second."""
