"""The results files of lm-evaluation-harness. One goes in, and rows of `benchmarks` come out, but no log.

Read `reader.py` first. `models.py` finds the evaluated model, by which the scores are later matched to a run.
"""

from runlake.pipelines.model.formats import Format

FORMAT = Format("lm_eval", version=3, reader=f"{__name__}.reader", paths=r"\.json$", priority=9)
