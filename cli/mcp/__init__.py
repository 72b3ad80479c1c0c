"""`runlake mcp`: read-only tools for coding agents, over the Model Context Protocol.

Tool calls come in on stdin, and JSON goes out on stdout. Read `tools.py` first.
"""

from importlib.util import find_spec
from typing import Annotated

import typer

from runlake.cli import options
from runlake.errors import UsageError


def mcp(
    warehouse: options.Warehouse = None,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", min=1, max=3600, help="The limit for each query.")] = 30,
) -> None:
    """Answer a coding agent's questions about the warehouse, as an MCP server on stdin and stdout."""
    if find_spec("mcp") is None:
        raise UsageError("`runlake mcp` needs the MCP SDK. Install runlake with the `mcp` extra.")
    from runlake.cli.mcp.tools import server_for
    from runlake.warehouse.storage.location import resolve

    server_for(str(resolve(warehouse)), timeout).run("stdio")
