"""The results files of lighteval. `reader.py` turns one into rows of `benchmarks`, and yields no log."""

from runlake.pipelines.model.formats import Format

FORMAT = Format("lighteval", version=1, reader=f"{__name__}.reader", paths=r"\.json$", priority=9)
