"""Jupyter notebooks: a notebook goes in, and a log comes out for each training in its cells' outputs.

Read `reader.py` first. `outputs.py` extracts the printed text and the tables, which the console format then parses.
"""

from runlake.pipelines.model.formats import Format

FORMAT = Format("notebook", version=5, reader=f"{__name__}.reader", paths=r"\.ipynb(\.gz)?$", priority=7)
