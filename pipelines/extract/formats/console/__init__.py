"""What a training printed: console captures and job output.

A file repeats a few shapes of line many times. Each shape is understood once, and its lines are read as columns:

    reader      passes over texts with no sign of a training; trainings decides on the others
    lines       cuts the text, masks its numbers and groups the lines by shape
    shapes      understands one example of each shape, with prefix, writers, spellings, fields, values and tables
    scan        gathers the numbers of all lines of a shape as columns; patterns does so by the user's setting
    entries     builds the log from the order of the lines, with headings, bars, counters, uncounted and steps
    lists       reads histories that were printed whole, where no line counts
"""

from runlake.pipelines.model.formats import TEXT_FILES, Format

FORMAT = Format(
    "console",
    version=5,
    reader=f"{__name__}.reader",
    paths=TEXT_FILES,
    priority=6,
    is_appended_to=True,
    has_plain_lines=True,
)
