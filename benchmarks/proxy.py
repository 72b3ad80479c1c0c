"""An S3 server on loopback, behind a proxy that delays, counts and can fail its requests."""

import http.client
import logging
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

KEY = "runlake-dummy"
"""Both the access key and the secret."""


class Request(NamedTuple):
    method: str
    path: str
    size: int = 0
    """Of the answer's body."""


class Proxy(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, upstream: str, is_moto: bool) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream, self.delay_s = upstream, 0.0
        self.requests: list[Request] = []
        self.fault: Callable[[Request], int | str | None] = lambda request: None
        """Gives a status to answer with, or `hang`, `lose the answer`, `cut the answer` or `drop the condition`.

        To a delete, `refuse keys: CODE` answers with that error for each key.
        """
        # moto looks at a put's condition and stores the object in two steps, and frees an object that is being read.
        self.turn = threading.Lock() if is_moto else nullcontext()

    @property
    def environment(self) -> dict[str, str]:
        """With these, no client looks for keys or for a server anywhere else."""
        return {
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": KEY,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{self.server_port}",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Proxy

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def relay(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        if len(body := self.rfile.read(length)) < length:
            return  # The client was killed.
        time.sleep(self.server.delay_s)
        fault = self.server.fault(Request(self.command, self.path))
        if fault == "hang":
            self.rfile.read(1)  # Until the client gives up.
            self.close_connection = True
            return
        if fault == "drop the condition":
            del self.headers["If-None-Match"]
        if isinstance(fault, str) and fault.startswith("refuse keys: "):
            status, headers, content = self._refusal_of_keys(body.decode(), fault.rpartition(" ")[2])
        else:
            status, headers, content = self._refusal(fault) if isinstance(fault, int) else self._forward(body)
        self.server.requests.append(Request(self.command, self.path, len(content)))
        self.close_connection = fault in ("lose the answer", "cut the answer")
        if fault != "lose the answer":
            self.send_response_only(status)
            for name, value in ({"content-length": str(len(content))} | headers).items():
                if name not in ("connection", "transfer-encoding"):
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content[: len(content) // 2] if fault == "cut the answer" else content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def _refusal(self, status: int) -> tuple[int, dict[str, str], bytes]:
        code = {403: "AccessDenied", 409: "ConditionalRequestConflict", 503: "SlowDown"}.get(status, "Failed")
        return status, {}, f"<Error><Code>{code}</Code><Message>Refused</Message></Error>".encode()

    def _refusal_of_keys(self, request: str, code: str) -> tuple[int, dict[str, str], bytes]:
        errors = (f"<Error>{key}<Code>{code}</Code></Error>" for key in re.findall("<Key>.*?</Key>", request))
        return 200, {}, f"<DeleteResult>{''.join(errors)}</DeleteResult>".encode()

    def _forward(self, body: bytes) -> tuple[int, dict[str, str], bytes]:
        del self.headers["Expect"]
        connection = http.client.HTTPConnection(self.server.upstream)
        with self.server.turn:
            connection.request(self.command, self.path, body, dict(self.headers))
            with connection.getresponse() as answer:
                headers, content = {name.lower(): value for name, value in answer.getheaders()}, answer.read()
        connection.close()
        return answer.status, headers, content


@contextmanager
def _serving(server: Any) -> Iterator[Any]:
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


@contextmanager
def proxied_s3() -> Iterator[Proxy]:
    """The server is moto, or else one that takes `KEY` at the loopback port in RUNLAKE_S3_PORT, such as MinIO."""
    with ExitStack() as stack:
        if is_moto := not (port := os.environ.get("RUNLAKE_S3_PORT")):
            from moto.server import create_backend_app
            from werkzeug.serving import make_server

            logging.getLogger("werkzeug").setLevel(logging.ERROR)
            moto = make_server("127.0.0.1", 0, create_backend_app("s3"), threaded=True)
            port = stack.enter_context(_serving(moto)).server_port
        yield stack.enter_context(_serving(Proxy(f"127.0.0.1:{port}", is_moto)))
