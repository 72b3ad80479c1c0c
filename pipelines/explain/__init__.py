"""Shows how files would be read, without writing anything.

A path and optional trial settings go in, and an `Explanation` of each file comes out. Read `reading.py` first.
`results.py` has the result's classes, and `complete_settings.py` writes the suggested `[[files]]` block.
"""
