"""Run the stages of a load. Changed run folders go in, and an `Outcome` for each batch comes out.

Read `stages.py` first, which has the stages that a worker runs on a batch. `committer.py` has those that the main
process runs before and after them. `local.py` runs batches in local processes, and `prefect/` runs them as Prefect
tasks, here or on Dask. `retries.py` wraps either one, and narrows a failed batch down to the files that cause it.
"""
