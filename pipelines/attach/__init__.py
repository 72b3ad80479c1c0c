"""Gives the segments and runs of a folder what lies beside their logs: params, results, checkpoints and job output.

Params go to segments before they are linked, since they can keep two apart. The rest goes to linked runs.
Read `folder.py` first.
"""
