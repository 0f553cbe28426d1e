"""A local HTTP server that records what is posted to it."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.waiting import wait_for


class Webhook(ThreadingHTTPServer):
    """Answers with the statuses in `refusals`, one for each request, and then with 200."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.refusals = []
        self.refused = []
        self.received = []
        self.headers = []
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *details):
        self.shutdown()
        super().__exit__(*details)

    def paths(self):
        return [path for path, _ in self.received]

    def alerts(self, kind=None, state=None):
        alerts = [json.loads(body) for _, body in self.received if body.startswith(b"{")]
        return [
            each for each in alerts if kind in (None, each.get("kind")) and state in (None, each.get("state"))
        ]

    def wait(self, kind, state="firing", timeout=30):
        return wait_for(lambda: self.alerts(kind, state), f"a {state} {kind} alert", timeout)[0]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status = self.server.refusals.pop(0) if self.server.refusals else 200
        self.server.headers.append(self.headers)
        (self.server.received if status == 200 else self.server.refused).append((self.path, body))
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *details):
        pass
