"""Raises doubts: notes that a file may have been misread, each with a suggested fix where there is one.

A folder's files and segments go in, in any format, and doubts are added to the files. Read `folder.py` first.

    folder      calls the others for each file
    lines       printed lines whose numbers did not load
    points      what the points of a loaded log show

Doubts that depend on several runs are added at the commit, by `load/doubts.py`. When a rule here changes, raise
`shared_version` in `extract/registry.py`, so that stored files are judged again.
"""
