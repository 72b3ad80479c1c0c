"""The linker: decides which segments of logs are one training, and joins them into runs.

Segments and the user's corrections go in, and runs come out. The linker is a pure function of its input, so the order
of loading does not matter, and every link can be undone. Read `rules.py` first: it is the table of decisions.
`candidates.py` lists the pairs worth comparing, `pair.py` measures a pair, `linker.py` clusters the segments by the
verdicts, and `compose/` builds each run's points.

Terms: an *attempt* is one launch of a training, which a later one may resume. *Twins* are logs of the same steps of one
training. *Parts* are sibling files with different metrics of one training. The *lead* is the segment that gives a run
its name and its step axis. A log starts *late* if its first step is well past 0.
"""
