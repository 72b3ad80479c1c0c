"""JSON Lines, and JSON documents that hold series. A file goes in, and a log comes out for each history in it.

Read `reader.py` first, which chooses the layout and reads JSON Lines. `documents.py` reads whole documents, and
`histories.py` splits those with several runs. `sacred.py` and `writers.py` know particular frameworks.
"""

from runlake.pipelines.model.formats import TEXT_FILES, Format


def mmengine_run(folder: str) -> str | None:
    """Return the run's folder if `folder` is the `vis_data` below it, where MMEngine writes its scalars.

    Otherwise return None.
    """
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
