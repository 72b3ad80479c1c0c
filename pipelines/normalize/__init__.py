"""The third stage: logs as the readers gave them go in, and segments with named curves come out.

All formats are treated alike. Read `trainings.py` first, which takes one log through the steps: `columns.py` classifies
the columns, `axes/` finds the step, epoch and time, `naming/` gives splits and metric names, and `cutting/` divides the
log into segments. They all work on a `LogTable`. `folder.py` is the entry point for a run folder, and uses `siblings/`
to combine the files of one log.

Terms: an *entry* is one record of a log, such as a row. A *key* is a name as logged, and a *series* is the numbers
under one key. The *main series* is the training series with the most values. A *cycle* is an episode or a round. A step
is *marked* if the format has a field for it, as TensorBoard does. A step *falls* where it is lower than the one before.
A *purge* is a writer's own record that it withdraws its points from some step on.
"""
