"""Reads what a training printed: console captures and job output.

Text goes in. A log comes out, with a report on how each kind of line was read. Read `trainings.py` first, and then
`entries.py`.

A file repeats a few shapes of line many times. A *shape* is a line with its numbers masked, and a *template* is one
example of it. A *counter* is an epoch, step or batch number, and a *score* is a metric that is measured on a split.
Each shape is parsed once, and the numbers of all its lines are read as columns:

    reader      skips texts with no sign of a training; trainings decides on the others
    unwrap      removes the shared logging prefix; prefix takes its clock and rank
    lines       masks the numbers and groups the lines by template
    shapes      labels the numbers of one example, with notation, fields, values, tables and writers
    scan        gathers the numbers of all lines as columns; patterns does so by the user's setting
    entries     builds the log from the columns, with ranking, headings, turns, nesting, placement and steps
    account     reports what each column was taken for
    params      reads the settings above the first measurement
    lists       reads histories that were printed whole, where no line counts
"""

from runlake.pipelines.model.formats import TEXT_FILES, Format

FORMAT = Format(
    "console",
    version=7,
    reader=f"{__name__}.reader",
    paths=TEXT_FILES,
    priority=6,
    is_appended_to=True,
    has_plain_lines=True,
)
