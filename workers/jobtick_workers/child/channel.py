"""The child's end of its connection to the supervisor."""

import os
import threading
from contextlib import suppress
from typing import NamedTuple

from jobtick.errors import valid_text
from jobtick.model import parameters
from jobtick.runtime.masking import known
from jobtick_workers.messages import Event, Hide, Message, Noted, Printed, Unpacker, pack
from jobtick_workers.shared_state import SharedState

# A pipe takes this much in one piece, so an exception that stops a task cannot cut one of its messages short.
_PIECE = 4000


class Ends(NamedTuple):
    """Descriptors. The supervisor reads `messages` in batches, and at once when a byte comes on `control`."""

    messages: int
    control: int  # also carries the supervisor's orders
    output_reader: int
    output_writer: int


class Channel:
    def __init__(self, ends: Ends, state: SharedState) -> None:
        self.ends = ends
        self.state = state
        # An application can close descriptors that are not its own. The child then reports what it has, and leaves.
        self.broken = False
        self._lock = threading.RLock()
        self._later: list[bytes] = []
        self._orders = Unpacker()
        self._secrets_sent = known.own()
        self._noted = parameters.noted.copy()

    def send(self, message: Message | None = None, urgent: bool = False) -> None:
        """With those that were put off."""
        with self._lock:
            data, self._later = b"".join(self._later) + (pack(message) if message is not None else b""), []
            try:
                while data and not self.broken:
                    data = data[os.write(self.ends.messages, data) :]
                if urgent and not self.broken:
                    os.write(self.ends.control, b"!")
            except OSError:
                self.broken = True

    def send_later(self, message: Message) -> None:
        with self._lock:
            self._later.append(pack(message))

    def log(self, event: str, level: str = "info", /, **fields: object) -> None:
        self.send_secrets()
        texts = {name: valid_text(value) for name, value in fields.items() if isinstance(value, str)}
        self.send(Event(event, level, fields | texts))

    def send_secrets(self, serial: int = 0, secrets: known.Secrets = known.NONE) -> None:
        """Those of a piece of work, and any that a hook or an import has put in this process's environment."""
        if (own := known.own()) is not self._secrets_sent and own != self._secrets_sent:
            self._secrets_sent = own
            self.send(Hide(0, [*map(valid_text, own)]))
        if parameters.noted != self._noted:
            self._noted = parameters.noted.copy()
            self.send(Noted(self._noted))
        if secrets:
            self.send(Hide(serial, [*map(valid_text, secrets)]))

    def send_output(self, serial: int, data: bytes) -> None:
        for start in range(0, len(data), _PIECE):
            self.send(Printed(serial, data[start : start + _PIECE]))

    def write_output(self, data: bytes) -> None:
        """To the pipe that descriptors 1 and 2 lead to, so that it keeps its order with what programs print."""
        with suppress(OSError):
            while data:
                data = data[os.write(self.ends.output_writer, data) :]

    def close(self) -> None:
        """For a child whose descriptors do not go with a process. What it sends later is dropped."""
        with self._lock:
            self.broken = True
            for descriptor in (self.ends.messages, self.ends.control, self.ends.output_writer):
                os.close(descriptor)

    def receive(self) -> list[Message]:
        """Waits for the supervisor to send something."""
        try:
            data = os.read(self.ends.control, 1 << 16)
        except OSError:
            data = b""
        self.broken = self.broken or not data
        return self._orders.feed(data)
