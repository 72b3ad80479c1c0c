"""The linker: segments and the user's corrections go in, and runs come out.

It is a pure function of its input, so the order of loading does not matter, and every link can be undone.
Read `rules.py` first: it is the table of decisions. `candidates.py` lists the pairs worth comparing, `pair.py` measures
a pair, `linker.py` clusters the segments by the verdicts, and `compose/` builds each run's points.
"""
