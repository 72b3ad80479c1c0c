"""The web page of runs and curves, which `runlake serve` shows live and `runlake report` writes to a file.

Read `serve.py`, the command, first. `server.py` answers the page's requests from the warehouse, `loader.py` keeps
loading logs meanwhile, and `render.py` packs `assets/` into one HTML file.
"""
