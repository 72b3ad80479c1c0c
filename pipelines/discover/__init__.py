"""The first stage: paths and URLs go in, and batches of the run folders that changed come out.

Read `walk.py` first, which lists the candidate files. `run_folders.py` groups them, `plan.py` keeps the groups that
changed, and `batches.py` divides those among workers. `sources.py` opens a listed file, wherever it is. The other
modules support archives, object stores, the Hugging Face Hub and MLflow servers.
"""
