"""Attaches what lies beside a folder's logs to its runs: params, results, checkpoints and job output.

Linked runs and the folder's files go in, and the same runs come out with those additions. Params alone are attached to
segments before linking, since they can keep two runs apart. Read `folder.py` first.
"""
