"""Jupyter notebooks: what their cells printed, and the tables that they show."""

from runlake.pipelines.model.formats import Format

FORMAT = Format("notebook", version=5, reader=f"{__name__}.reader", paths=r"\.ipynb(\.gz)?$", priority=7)
