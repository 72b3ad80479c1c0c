"""Tables of text: CSV, TSV, aligned columns and Markdown."""

from runlake.pipelines.model.formats import TEXT_FILES, Format


def dvclive_run(folder: str) -> str | None:
    """DVCLive writes a table for each metric below `plots/metrics` in the run's folder."""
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
