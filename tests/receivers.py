"""A webhook and an SMTP server on loopback, which keep what they are sent."""

import email
import email.policy
import json
import socketserver
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler

SECRET = "hunter2"


class _Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        is_down = self.server.note(self.path, f"{body['title']}\n{body['message']}" if "message" in body else body)
        self.send_response(503 if is_down else 200)
        self.end_headers()

    def do_GET(self):
        self.send_response(503 if self.server.note(self.path, "GET") else 200)
        self.end_headers()

    def log_message(self, *_):
        pass


class _Smtp(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        while (line := self.rfile.readline().upper()) and not line.startswith(b"QUIT"):
            answer = b"250 ok\r\n"
            if line.startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                content = b"".join(iter(self.rfile.readline, b".\r\n"))
                mail = email.message_from_bytes(content, policy=email.policy.default)
                text = f"{mail['Subject']}\n{mail.get_body(['plain']).get_content()}".replace("\r\n", "\n")
                answer = b"451 later\r\n" if self.server.note(mail["To"], text) else answer
            self.wfile.write(answer)
        self.wfile.write(b"221 bye\r\n")


class _Server(socketserver.TCPServer):
    is_down, refused = False, 0

    def note(self, to, text):
        is_down = self.is_down
        if is_down:
            self.refused += 1
        else:
            self.messages.append((to, text))
        return is_down

    def take(self):
        taken, self.messages = self.messages, []
        return [text for _, text in taken]


@contextmanager
def _serving(handler, url):
    with _Server(("127.0.0.1", 0), handler) as server:
        server.messages, server.url = [], url.format(server.server_address[1])
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


def webhook():
    return _serving(_Webhook, f"json://127.0.0.1:{{}}/{SECRET}")


def smtp():
    return _serving(_Smtp, f"mailto://127.0.0.1:{{}}?from=runlake@example.com&to={SECRET}@example.com")


def timed_log(losses, ended_at, plan=None):
    """A log with a clock, a point every 10 s, and perhaps a planned number of steps."""
    name, cell = (",max_steps", f",{plan}") if plan else ("", "")
    rows = (f"{step},{loss},{ended_at - 10 * (len(losses) - step)}{cell}\n" for step, loss in enumerate(losses, 1))
    return f"step,loss,timestamp{name}\n" + "".join(rows)


FALLING = [round(0.5 + 3 / step, 4) for step in range(1, 31)]
DIVERGING = [*FALLING, *range(20, 30)]
