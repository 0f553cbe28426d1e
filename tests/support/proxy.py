"""A TCP proxy on the loopback address that stands between one client and a server, and misbehaves on request."""

import select
import socket
import threading
import time
from contextlib import suppress


class Proxy:
    """Forwards to the server at a unix:// URL. Scripts are told apart by `marker`, some bytes of their request."""

    def __init__(self, server_url):
        self._path = server_url.removeprefix("unix://")
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.replies_dropped = 0
        self.latency = 0  # seconds by which each request is delayed
        self.edit_reply = lambda data: data
        self.holding = threading.Event()
        self._released = threading.Event()
        self._lock = threading.Lock()
        self._clients, self._dead = set(), set()
        self._silent = self._refusing = self._closed = False
        self._drop = self._hold = None
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._closed = True
        self.release()
        self.cut()

    def cut(self):
        """Break the open connections. New ones work."""
        for client in list(self._clients):
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

    def lead_to(self, server_url):
        """New connections go to this server. The open ones stay where they are."""
        self._path = server_url.removeprefix("unix://")

    def refuse(self):
        """Break every connection, new ones too, until `accept` or `mend`."""
        self._refusing = True
        self.cut()

    def accept(self):
        self._refusing = False

    def silence(self):
        """Accept connections and requests, and pass nothing on, until `mend`."""
        self._silent = True

    def speak_to_new_connections(self):
        """End the silence, but leave the open connections dead, as a firewall that has forgotten them does."""
        self._dead = set(self._clients)
        self._silent = False

    def mend(self):
        self._silent = self._refusing = False
        self.cut()

    def drop_reply(self, marker=b"EVAL"):
        """Let the server apply the next such request, then break the connection in place of the reply."""
        self._drop = marker

    def hold(self, marker):
        """Keep the next such request from the server until `release`. `holding` is set once it has come."""
        self._hold = marker

    def release(self):
        self._released.set()

    def _accept(self):
        with self._listener:
            while not self._closed:
                if select.select([self._listener], [], [], 0.2)[0]:
                    client, _ = self._listener.accept()
                    threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        self._clients.add(client)
        with client, socket.socket(socket.AF_UNIX) as server, suppress(OSError):
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if not self._refusing:
                server.connect(self._path)
                self._relay(client, server)
        self._clients.discard(client)

    def _relay(self, client, server):
        poll, doomed = select.poll(), False
        poll.register(client, select.POLLIN)
        poll.register(server, select.POLLIN)
        while True:
            for descriptor, _ in poll.poll():
                asking = descriptor == client.fileno()
                if not (data := (client if asking else server).recv(1 << 16)):
                    return
                if self._silent or client in self._dead:
                    continue
                if asking:
                    time.sleep(self.latency)
                    if self._claim("_hold", data):
                        self.holding.set()
                        self._released.wait()
                    doomed = doomed or self._claim("_drop", data)
                    server.sendall(data)
                elif doomed and not data.startswith(b"-NOSCRIPT"):
                    self.replies_dropped += 1
                    return
                else:
                    client.sendall(self.edit_reply(data))

    def _claim(self, order, request):
        """Whether a pending order applies to this request. It applies to one only."""
        with self._lock:
            marker = getattr(self, order)
            if marker is None or marker not in request:
                return False
            setattr(self, order, None)
            return True
