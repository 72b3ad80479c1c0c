"""Give each number its split and metric name."""
