"""Cut a log into runs and segments."""
