"""Whether two records are one training, and why. The rest of `reconcile` finds what to compare, and acts on the answer.

In doubt they stay two: a wrong split hides nothing, and a wrong merge hides points.

- `attempts`: an earlier and a later record of one log.
- `alignment`: two loggers in one run folder.
- `twins`: any two runs that may hold the same steps.
- `continuations`: any two runs of which one may go on from the other.
"""
