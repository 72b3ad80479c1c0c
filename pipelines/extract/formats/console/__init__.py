"""What a training printed: console captures and job output.

A file repeats a few templates of line many times. The numbers of each template are read as columns:

    reader      passes over texts with no sign of a training; trainings decides on the others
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
