"""`runlake serve`."""

import os
import re
import signal
import socket
from contextlib import suppress
from typing import Annotated

import typer

from runlake.cli import options
from runlake.cli.output.terminal import warn
from runlake.errors import UsageError


def serve(
    paths: Annotated[
        list[str] | None, typer.Argument(metavar="PATH", help="Folders, files or URLs to keep loading.")
    ] = None,
    warehouse: options.Warehouse = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="The address to listen on. Any but loopback needs a token.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="The port. 0 takes any free one.")] = 6116,
    path_prefix: Annotated[str, typer.Option(metavar="PATH", help="The page's path behind a proxy.")] = "",
    every: Annotated[
        str | None, typer.Option(metavar="TIME", help="The pause between full loads. Default: 5m, or 10s for URLs.")
    ] = None,
    exclude: options.Exclude = None,
    workers: options.Workers = None,
) -> None:
    """Serve a live page of runs and curves until stopped.

    The token is $RUNLAKE_TOKEN, or else a random one if the address or a proxy needs it.
    """
    from runlake.cli.page.loader import BackgroundLoader
    from runlake.pipelines.model.request import Request
    from runlake.pipelines.runners.interval import read_interval

    prefix = _read_prefix(path_prefix)
    request = None
    if paths:
        from runlake.pipelines.discover.walk import require_paths

        require_paths(paths)
        request = Request(paths, warehouse, exclude or [], workers)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    pause_s = read_interval(every).total_seconds() if every else None
    with suppress(KeyboardInterrupt), _listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        token = token_for(address, behind_proxy=bool(path_prefix))
        with BackgroundLoader(request, pause_s) as loader:
            # These imports overlap with the first load.
            import uvicorn

            from runlake.cli.page.server import application
            from runlake.warehouse.query.newest import LatestConnection

            newest = LatestConnection(warehouse)
            if not paths:
                newest.refresh()
            name = _name_in_urls(address)
            print(f"Serving at http://{name}:{port}{prefix}/{f'?token={token}' if token else ''}", flush=True)
            warn("Press Ctrl-C to stop.")
            app = application(newest, loader, name, token, prefix)
            config = uvicorn.Config(
                app, log_config=None, log_level="error", lifespan="off", ws="none", timeout_graceful_shutdown=3
            )
            uvicorn.Server(config).run([listener])


def token_for(address: str, behind_proxy: bool = False) -> str | None:
    import secrets
    from ipaddress import ip_address

    if token := os.environ.get("RUNLAKE_TOKEN"):
        if not re.fullmatch(r"[\w.~-]{16,}", token, re.ASCII):
            raise UsageError("RUNLAKE_TOKEN must be 16 or more letters, digits and `-._~`. Change it, or unset it.")
        return token
    return None if ip_address(address).is_loopback and not behind_proxy else secrets.token_urlsafe(24)


def _read_prefix(text: str) -> str:
    """Return the value of `--path-prefix` with a leading slash and no trailing one, or "" for the root."""
    parts = [part for part in text.split("/") if part]
    if not all(re.fullmatch(r"[\w.~@-]+", part, re.ASCII) and part.strip(".") for part in parts):
        raise UsageError(
            f"--path-prefix {text} is not a plain path. Give the part of the page's URL after the host, "
            "in letters, digits and `-._~@`, such as /node/gpu7/6116."
        )
    return "".join(f"/{part}" for part in parts)


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise UsageError(f"Cannot listen on {host}, port {port}: {reason}. Give another --port or --host.") from None


def _name_in_urls(address: str) -> str:
    if address in ("0.0.0.0", "::"):
        return socket.gethostname()
    return f"[{address}]" if ":" in address else address
