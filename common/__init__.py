"""Helpers that every other package may use, and that know nothing of logs or tables.

`redaction/` takes text and params, and returns them without secrets: read its `__init__.py` first. `urls.py` and
`postgres_url.py` parse URLs without showing their passwords, `escapes.py` makes text safe for a terminal, and
`remote.py` holds the timeouts and retries for outside requests.
"""
