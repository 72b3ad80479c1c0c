"""Tables of text: CSV, TSV, aligned columns and Markdown. A table goes in, and usually one log comes out.

Read `reader.py` first. `layout.py` finds the header and the separator, which `shared_layout.py` reuses for like tables.
`rows.py` parses the irregular blocks that Arrow cannot, and `columns.py` gathers the cells. `writers.py` knows the
tables of particular programs.
"""

from runlake.pipelines.model.formats import TEXT_FILES, Format


def dvclive_run(folder: str) -> str | None:
    """Return the run's folder if `folder` is in DVCLive's `plots/metrics`, which has a table for each metric.

    Otherwise return None.
    """
    run, found, _ = f"{folder}/".partition("/plots/metrics/")
    return run if found else None


FORMAT = Format(
    "csv",
    version=5,
    reader=f"{__name__}.reader",
    paths=TEXT_FILES,
    is_table=True,
    priority=1,
    is_appended_to=True,
    has_plain_lines=True,
    run_folder=dvclive_run,
)
