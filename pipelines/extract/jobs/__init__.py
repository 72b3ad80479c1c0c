"""Read how a job was launched and how it ended: its output goes in, and a `JobOutput` and a `Provenance` come out.

Read `job_output.py` first. `tracebacks.py` finds Python's tracebacks, `job_failures.py` ranks the failures by how near
they are to the root cause, and `launch.py` reads the host, the commit and the command.
"""
