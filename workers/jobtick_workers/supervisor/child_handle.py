"""The supervisor's end of its connection to a child, which is a process or a thread. Nothing here blocks."""

import os
import socket
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import islice

import msgspec

from jobtick_workers.child.channel import Ends
from jobtick_workers.messages import Message, Unpacker, pack
from jobtick_workers.shared_state import SharedState


class ChildHandle(ABC):
    name: str
    pid: int
    killable = True  # whether `kill` is sure to end it

    def __init__(self) -> None:
        self.state = SharedState.create()
        self.status: int | None = None  # once it has ended: its exit status, or minus a signal
        self.hung_up: set[int] = set()  # descriptors that will give no more
        self.half_full = False  # its pipe of messages was over half full when last read
        self._messages = Unpacker()
        self._unsent = b""

    def _connect(self, on_failure: ExitStack) -> Ends:
        """Answers the child's ends."""

        def owned(pair: tuple[int, int]) -> tuple[int, int]:
            for descriptor in pair:
                on_failure.callback(os.close, descriptor)
            return pair

        self.messages, messages = owned(os.pipe())
        self.output, output = owned(os.pipe())
        ours, theirs = socket.socketpair()
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 17)  # room for an attempt's whole output
        self.control, control = owned((ours.detach(), theirs.detach()))
        os.set_blocking(control, True)  # whatever `socket.setdefaulttimeout` says
        for descriptor in (self.messages, self.output, self.control):
            os.set_blocking(descriptor, False)
        return Ends(messages, control, self.output, output)

    def close(self) -> None:
        for descriptor in (self.messages, self.output, self.control):
            os.close(descriptor)

    def read(self, descriptor: int) -> bytes:
        """All that a pipe can hold."""
        try:
            data = os.read(descriptor, 1 << 16)
        except BlockingIOError:
            return b""
        except OSError:
            data = b""
        if not data:
            self.hung_up.add(descriptor)
        return data

    def outputs(self) -> Iterator[bytes]:
        """What is in the pipe of output, but not for ever from a child that keeps filling it."""
        return islice(iter(lambda: self.read(self.output), b""), 32)

    def receive(self) -> list[Message]:
        try:
            data = self.read(self.messages)
            self.half_full = len(data) > 1 << 15
            return self._messages.feed(data)
        except msgspec.DecodeError:  # the application has written to our descriptor
            self._messages = Unpacker()
            self.kill()
            return []

    def send(self, message: Message | None = None) -> None:
        """With no message, only what did not fit before."""
        self._unsent += b"" if message is None else pack(message)
        if self._unsent:
            with suppress(OSError):
                self._unsent = self._unsent[os.write(self.control, self._unsent) :]

    @abstractmethod
    def signal(self, number: int) -> None: ...

    @abstractmethod
    def terminate_group(self) -> None: ...

    @abstractmethod
    def has_survivors(self) -> bool: ...

    @abstractmethod
    def kill(self) -> None: ...

    @abstractmethod
    def cause_of_death(self) -> str: ...
