"""The limits that keep a huge or malformed file from exhausting memory. A file beyond one is quarantined."""

MAX_DOCUMENT_BYTES = 1 << 30
"""The size of the largest file that is parsed whole rather than streamed."""
MAX_LINE_BYTES = 64 << 20
MAX_EXPANSION = 200
"""How many times its stored size a gzip file may expand to."""
MAX_NESTING = 64
MAX_METRICS = 50_000
