"""The load: log files go in, and committed tables and a report come out.

Read `ingest.py` first. It takes files through the stages `discover`, `extract`, `normalize`, `doubts`, `link`,
`attach`, `history`, `checks` and `load`. `model` has the types that they share, `runners` runs them in workers or as
Prefect tasks, and `alerts` reports the outcome. See docs/architecture.md.
"""
