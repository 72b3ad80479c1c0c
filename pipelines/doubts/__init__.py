"""Derives the doubts about a folder's files from what was set aside, skipped or guessed, whatever read them.

    folder      calls the others for each file
    lines       printed lines whose numbers did not load
    points      what the points of a loaded log show

Doubts that depend on several runs are added at the commit, by `load/doubts.py`. When a rule here changes, raise
`shared_version` in `extract/registry.py`, so that stored files are judged again.
"""
