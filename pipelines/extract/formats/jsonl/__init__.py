"""JSON Lines, and JSON documents that hold series."""

from runlake.pipelines.model.formats import TEXT_FILES, Format


def mmengine_run(folder: str) -> str | None:
    """MMEngine writes its scalars to `vis_data`, below the run's folder."""
    above, _, name = folder.rpartition("/")
    return above if name == "vis_data" else None


FORMAT = Format(
    "jsonl",
    version=3,
    reader=f"{__name__}.reader",
    paths=TEXT_FILES,
    gives_way_to_patterns=True,
    priority=2,
    is_appended_to=True,
    run_folder=mmengine_run,
)
