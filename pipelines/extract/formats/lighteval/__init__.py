"""The results of lighteval: scores of one model, which hold no run and name the one they belong to."""

from runlake.pipelines.model.formats import Format

FORMAT = Format("lighteval", version=1, reader=f"{__name__}.reader", paths=r"\.json$", priority=9)
