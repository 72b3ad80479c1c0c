"""A Prefect server that exits with the process that started it. `api.py` runs this module.

Prefect's own launchers leave their server running when the parent is killed. They also bind the port only seconds
after they have checked it, so of two that start at once, one could take the other's server for its own.
"""

import os
import signal
import socket
import sys
import threading


def serve(listener: socket.socket, temporary: bool) -> None:
    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app(final=True, ephemeral=temporary)
    config = uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=3)
    uvicorn.Server(config).run([listener])


def _receive_listener() -> socket.socket:
    """Return the listening socket that the parent opened, whose handle it sends on stdin."""
    handle = sys.stdin.readline().strip()
    if sys.platform == "win32":
        return socket.fromshare(bytes.fromhex(handle))
    return socket.socket(fileno=int(handle))


def _exit_with_parent() -> None:
    # The parent holds the other end of this pipe, which closes however it dies.
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    inherited = _receive_listener()
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    serve(inherited, temporary=sys.argv[1] == "temporary")
