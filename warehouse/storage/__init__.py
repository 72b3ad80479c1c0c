"""The on-disk format and the commit protocol. See docs/storage.md.

Validated rows go in, and become immutable Parquet files. A commit creates a numbered manifest that lists the live
files, and readers get that as a `Snapshot`. Read `manifest.py` first, then `commit.py`. All file access goes through
`store.py`, which `folder.py` and `bucket.py` implement.
"""
