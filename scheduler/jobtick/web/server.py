"""Serves the application with waitress until a signal ends it."""

import logging
import os
import re
import signal
import socket
import traceback
from contextlib import suppress
from typing import NoReturn
from wsgiref.types import WSGIApplication

from waitress.server import create_server

from jobtick.errors import JobtickError, shown
from jobtick.model.values import invalid
from jobtick.runtime.log import EventLog
from jobtick.web.app import MOST_BODY_BYTES

_EVERYWHERE = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def serve(
    app: WSGIApplication, host: str, port: int, base_path: str, *, made_token: str | None, log: EventLog
) -> None:
    """A token that was made for this server is logged, in an address that signs in."""
    if not re.fullmatch(r"(/[\w~-][\w.~-]*)*/?", base_path, re.ASCII):
        raise invalid("base-path", base_path, "write it like /jobs")
    base_path = base_path.rstrip("/")
    listener = _listen(host, port)
    _send_logging_to(log)
    server = create_server(
        app,
        sockets=[listener],
        threads=8,
        ident="jobtick",
        url_prefix=base_path,
        max_request_body_size=MOST_BODY_BYTES,
        # Nothing trusts these headers, but the gate reads the host and the scheme that a proxy was asked for.
        clear_untrusted_proxy_headers=False,
    )
    address, port = listener.getsockname()[:2]
    address = _EVERYWHERE.get(address, address)
    with suppress(SystemExit):
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, _stop)
        address = f"http://{f'[{address}]' if ':' in address else address}:{port}{base_path}/"
        if made_token:
            log(
                "started",
                address=f"{address}?token={made_token}",
                hint="this address signs in to the dashboard",
            )
        else:
            log("started", address=address)
        server.run()
    listener.close()
    log("stopped")


def _stop(*details: object) -> NoReturn:
    """On SystemExit, waitress leaves its loop and waits for its threads."""
    raise SystemExit


def _listen(host: str, port: int) -> socket.socket:
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
    except (OSError, ValueError):
        raise invalid("host", host, "use an address of this machine, such as 127.0.0.1 or 0.0.0.0") from None
    family, _, _, _, address = min(found, key=lambda each: each[0] != socket.AF_INET)
    try:
        return socket.create_server(address, family=family)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise JobtickError(
            f"Cannot listen on port {port} of {shown(host)}: {reason}. Choose another --port or --host."
        ) from None


def _send_logging_to(log: EventLog) -> None:
    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if hasattr(record, "role"):
                return  # it came from the event log
            fields = getattr(record, "fields", None) or {"message": record.getMessage()}
            if record.exc_info:
                fields["traceback"] = "".join(traceback.format_exception(*record.exc_info))
            log(getattr(record, "event", "server"), record.levelname.lower(), **fields)

    logging.getLogger().addHandler(Handler())
    logging.getLogger("jobtick.web").setLevel(logging.INFO)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
