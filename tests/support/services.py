"""Stand-ins for Slack, Discord, Telegram, PagerDuty, Opsgenie and Healthchecks, which refuse what those refuse.

One local server plays them all. It is also an HTTP proxy that answers for any host itself, and passes nothing on.
"""

import json
import re
import ssl
import subprocess
import threading
import time
from collections import defaultdict
from html import unescape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit
from uuid import UUID, uuid4

HOSTS = [
    "hooks.slack.com",
    "slack.com",
    "discord.com",
    "discordapp.com",
    "canary.discord.com",
    "api.telegram.org",
    "events.pagerduty.com",
    "api.opsgenie.com",
    "hc-ping.com",
]
CHECK = "0d5c3f1e-7b52-4c0a-9d37-6f1a2b8c4e90"


def make_certificate(folder):
    """One file, with a key and a certificate for `HOSTS` that is its own authority."""
    key, certificate = folder / "key.pem", folder / "services.pem"
    names = ",".join(f"DNS:{host}" for host in HOSTS)
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=stand-in -addext"
    subprocess.run(
        [*command.split(), f"subjectAltName={names}", "-keyout", key, "-out", certificate],
        check=True,
        capture_output=True,
    )
    certificate.write_text(certificate.read_text() + key.read_text())
    return certificate


class Message(NamedTuple):
    target: str
    text: str  # as a reader sees it
    mentions: list
    payload: dict


class Ping(NamedTuple):
    signal: str
    rid: UUID | None
    body: str


class RefusedError(Exception):
    """Its arguments are a status and a body."""


def _require(condition, body, status=400):
    if not condition:
        raise RefusedError(status, body)


def _units(text):
    """The stricter way to count characters. A lone surrogate is refused."""
    _require(not re.search("[\ud800-\udfff]", text), "invalid text")
    return len(text.encode("utf-16-le")) // 2


class Services(ThreadingHTTPServer):
    def __init__(self, certificate):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(certificate)
        self.env = {"http_proxy": self.url, "https_proxy": self.url, "no_proxy": "127.0.0.1"}
        self.env |= {name.upper(): value for name, value in self.env.items()}
        self.env |= {"SSL_CERT_FILE": str(certificate), "REQUESTS_CA_BUNDLE": str(certificate)}
        self.messages, self.pings, self.refused = [], [], []
        self.incidents = {}  # the open ones, by their keys
        self.closed_targets = set()
        self.retry_after = []  # the header of a 429, for each of the next requests
        self.times = []
        self._ping_times = defaultdict(list)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *details):
        self.shutdown()
        super().__exit__(*details)

    def texts(self, target):
        return [each.text for each in self.messages if each.target == target]

    def answer(self, host, path, query, headers, body):
        if host in ("127.0.0.1", "hc-ping.com"):
            return self._healthchecks(path.removeprefix("/ping"), query, body)
        payload = json.loads(body)
        if host.endswith("slack.com"):
            return self._slack(path, payload)
        if "discord" in host:
            return self._discord(path, query, payload)
        if host == "api.telegram.org":
            return self._telegram(payload)
        if host == "api.opsgenie.com":
            return self._opsgenie(path, query, headers, payload)
        _require((host, path) == ("events.pagerduty.com", "/v2/enqueue"), "no such service", 404)
        return self._pagerduty(payload)

    def _slack(self, path, payload):
        bot, channel = path == "/api/chat.postMessage", payload.get("channel", "")
        if channel in self.closed_targets:
            raise RefusedError(
                *((200, '{"ok":false,"error":"is_archived"}') if bot else (410, "channel_is_archived"))
            )
        texts = [payload.get("text")]
        for part in (payload, *payload.get("attachments", ())):
            texts += [part.get("title"), part.get("text")] * (part is not payload)
            for block in part.get("blocks", ()):
                if most := {"header": 150, "section": 3000}.get(block["type"]):
                    _require(0 < _units(block["text"]["text"]) <= most, "invalid_blocks")
                    texts.append(block["text"]["text"])
        text = "\n".join(filter(None, texts))
        _require(text, "no_text")
        _require(_units(text) <= 4000, "Slack would split this or cut off its end")
        self.messages.append(Message(channel, unescape(text), re.findall("<[!@#].*?>", text), payload))
        return 200, '{"ok":true,"channel":"C1"}' if bot else "ok"

    def _discord(self, path, query, payload):
        _require(re.fullmatch(r"/api(/v\d+)?/webhooks/\d+/[\w-]+", path), "Not Found", 404)
        content, embeds = payload.get("content", ""), payload.get("embeds", [])
        _require(content or embeds, "Cannot send an empty message")
        _require(_units(content) <= 2000, "Must be 2000 or fewer in length.")
        allowed = payload.get("allowed_mentions", {"parse": ["everyone"]})["parse"]
        mentions = re.findall(r"@everyone|@here|<@[!&]?\d+>", content) if allowed else []
        text = "\n".join([content, *(each["description"] for each in embeds)])
        self.messages.append(Message(query.get("thread_id", ""), text, mentions, payload))
        return (200, "{}") if query.get("wait") == "true" else (204, "")

    def _telegram(self, payload):
        chat, markup = str(payload["chat_id"]), payload["text"]
        _require(chat not in self.closed_targets, '{"ok":false,"description":"bot was kicked"}', 403)
        _require(payload["parse_mode"] == "HTML", "only HTML is played here")
        element = r"<(b|i|u|s|code|pre)>([^<>]*)</\1>"
        text = re.sub(element, r"\2", markup)
        _require(not re.search(r"[<>]|&(?!lt;|gt;|amp;|quot;|#\d+;)", text), "can't parse entities")
        _require(0 < _units(unescape(text)) <= 4096, "message is too long")
        mentions = re.findall(r"(?<!\w)@\w+", re.sub("<pre>[^<]*</pre>", "", markup))
        self.messages.append(Message(chat, unescape(text), mentions, payload))
        return 200, '{"ok":true}'

    def _pagerduty(self, event):
        _require(len(event["routing_key"]) == 32 and len(event.get("dedup_key", "")) <= 255, "invalid event")
        if event["event_action"] == "resolve":
            _require(event.get("dedup_key"), "invalid event")
            self.incidents.pop(event["dedup_key"], None)
        else:
            payload = event["payload"]
            _require(event["event_action"] == "trigger" and payload["source"], "invalid event")
            _require(payload["severity"] in ("critical", "error", "warning", "info"), "invalid event")
            _require(0 < _units(payload["summary"]) <= 1024, "invalid event")
            self.incidents.setdefault(event.get("dedup_key") or uuid4().hex, event)
            self.messages.append(Message("", payload["summary"], [], event))
        return 202, '{"status":"success"}'

    def _opsgenie(self, path, query, headers, payload):
        _require(headers["Authorization"].startswith("GenieKey "), "{}", 401)
        if closing := re.fullmatch("/v2/alerts/(.+)/close", path):
            if query.get("identifierType") == "alias":
                self.incidents.pop(closing[1], None)
        else:
            _require(len(payload["message"]) <= 130 and len(payload["description"]) <= 15_000, "{}", 422)
            self.incidents.setdefault(payload.get("alias") or uuid4().hex, payload)
        return 202, json.dumps({"requestId": str(uuid4())})

    def _healthchecks(self, path, query, body):
        check, _, signal = path.strip("/").partition("/")
        _require(signal in ("", "start", "fail", "log"), "invalid url format")
        rid = query.get("rid")
        _require(
            rid is None or re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", rid),
            "invalid uuid format",
        )
        _require(check == CHECK, "OK (not found)", 200)
        times = self._ping_times[check]
        _require(sum(time.monotonic() - each < 60 for each in times) < 5, "OK (rate limited)", 200)
        times.append(time.monotonic())
        self.pings.append(Ping(signal or "success", rid and UUID(rid), body[:10_000].decode()))
        return 200, "OK"


class _Handler(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        with self.server.tls.wrap_socket(self.connection, server_side=True) as tunnel:
            _Handler(tunnel, self.client_address, self.server)

    def do_POST(self):
        server, parts, wait = self.server, urlsplit(self.path), None
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        host = self.headers["Host"].partition(":")[0]
        server.times.append(time.monotonic())
        try:
            wait = server.retry_after.pop(0) if server.retry_after else None
            _require(wait is None, "rate_limited", 429)
            status, text = server.answer(host, parts.path, dict(parse_qsl(parts.query)), self.headers, body)
        except RefusedError as refusal:
            status, text = refusal.args
            server.refused.append(text)
        self.send_response(status)
        if wait:
            self.send_header("Retry-After", wait)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *details):
        pass
