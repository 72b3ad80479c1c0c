"""Tells people what went wrong, after a load. See docs/alerts.md."""
