"""The second stage: the files of a run folder go in, and `Log`s come out, with their columns as they were logged.

Read `read.py` first. It offers each `File` (`file.py`) to the formats in `registry.py`, and the first to claim the file
yields its `Log`s (`log.py`). `formats/` has the readers, `parsers/` the parsing that they share, `detection/` the rules
for what counts as a log, and `jobs/` what a job's output says about its launch and its end. `excerpts.py` and
`databases.py` avoid rereading the unchanged data of a growing log or database.

Terms: an *entry* is one logging call, such as a row of a table. A *key* is a column's name as it was logged. A *reject*
is a row or cell that was not loaded, with the reason. A *repair* is a harmless defect that was corrected.
"""
