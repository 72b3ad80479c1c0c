"""One module for each kind of finding, with its `find`. docs/findings.md gives the main thresholds."""
