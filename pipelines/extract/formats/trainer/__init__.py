"""The Hugging Face Trainer's `trainer_state.json`. `reader.py` turns one into a cumulative log, with its metadata."""

from runlake.pipelines.model.formats import TEXT_FILES, Format

FORMAT = Format(
    "trainer",
    version=1,
    reader=f"{__name__}.reader",
    paths=TEXT_FILES,
    priority=0,
    is_cumulative=True,
    run_marker="trainer_state.json",
)
