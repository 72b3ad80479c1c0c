"""Read what a job's output says of its launch and of how it ended."""
