"""A Prefect server that exits with the process that started it. `api.py` runs this module.

Prefect's own launchers leave their server running when the parent is killed. They also bind the port only seconds
after they have checked it, so of two that start at once, one could take the other's server for its own.
"""

import os
import signal
import socket
import sys
import threading
from contextlib import suppress

_HOST = "127.0.0.1"


def serve(port: int, temporary: bool) -> None:
    """Print the server's address as soon as it has one: at `port`, or at a free one if that is taken."""
    listener = _listen(port)
    os.environ["PREFECT_SERVER_API_PORT"] = str(port := listener.getsockname()[1])
    print(f"http://{_HOST}:{port}", flush=True)
    # Nobody reads on, so further output would fill the pipe.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app(final=True, ephemeral=temporary)
    config = uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=3)
    uvicorn.Server(config).run([listener])


def _listen(port: int) -> socket.socket:
    with suppress(OSError):
        return socket.create_server((_HOST, port))
    return socket.create_server((_HOST, 0))


def _exit_with_parent() -> None:
    # The parent holds the other end of this pipe, which closes however it dies.
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    serve(int(sys.argv[1]), temporary=sys.argv[2] == "temporary")
