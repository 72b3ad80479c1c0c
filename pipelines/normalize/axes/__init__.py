"""Find a log's step, epoch and time."""
