"""One child as a process: its fork, its descriptors and its signals."""

import os
import secrets
import signal
import socket
from collections.abc import Callable
from contextlib import ExitStack, suppress

import msgspec

from jobtick.store.processes import host_name
from jobtick_workers.child.capture import flush_streams
from jobtick_workers.child.channel import Channel, Ends
from jobtick_workers.child.main import live
from jobtick_workers.groups import die_with_parent, session_groups, signal_group, signal_name
from jobtick_workers.messages import Message, Unpacker, pack
from jobtick_workers.settings import Settings
from jobtick_workers.shared_state import SharedState


class ChildProcess:
    """It leads a session, which holds all that it starts. Nothing here blocks."""

    def __init__(self, settings: Settings, apart: bool, in_child: Callable[[], None]) -> None:
        """The child first calls `in_child`, to let go of what is the supervisor's."""
        self.state = SharedState.create()
        self.status: int | None = None  # once it has ended: its exit status, or minus a signal
        self.hung_up: set[int] = set()  # descriptors that will give no more
        self.brimming = False  # its pipe of messages was over half full when last read
        self._messages = Unpacker()
        self._unsent = b""
        with ExitStack() as on_failure:

            def owned(pair: tuple[int, int]) -> tuple[int, int]:
                for descriptor in pair:
                    on_failure.callback(os.close, descriptor)
                return pair

            self.messages, messages = owned(os.pipe())
            self.output, output = owned(os.pipe())
            ours, theirs = socket.socketpair()
            self.control, control = owned((ours.detach(), theirs.detach()))
            os.set_blocking(control, True)  # whatever `socket.setdefaulttimeout` says
            for descriptor in (self.messages, self.output, self.control):
                os.set_blocking(descriptor, False)
            token, supervisor = secrets.token_hex(3), os.getpid()
            flush_streams()
            self.pid = os.fork()
            on_failure.pop_all()
        self.name = f"{host_name()}-{self.pid or os.getpid()}-{token}"
        if self.pid == 0:
            status = 1
            try:
                os.setsid()
                die_with_parent()
                os.close(self.messages)
                os.close(self.control)
                in_child()
                if os.getppid() == supervisor:
                    channel = Channel(Ends(messages, control, self.output, output), self.state)
                    status = live(self.name, settings, channel, apart)
            finally:
                os._exit(status)
        for descriptor in (messages, output, control):
            os.close(descriptor)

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

    def receive(self) -> list[Message]:
        try:
            data = self.read(self.messages)
            self.brimming = len(data) > 1 << 15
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

    def signal(self, number: int) -> None:
        if self.status is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate_group(self) -> None:
        signal_group(self.pid, signal.SIGTERM)

    def has_survivors(self) -> bool:
        return bool(session_groups(self.pid))

    def kill(self) -> None:
        self.signal(signal.SIGKILL)  # in case it has not made its group yet
        signal_group(self.pid, signal.SIGKILL)
        for group in session_groups(self.pid):
            signal_group(group, signal.SIGKILL)

    def cause_of_death(self) -> str:
        if self.status is None or self.status >= 0:
            return f"The worker process exited with status {self.status}."
        hint = ", perhaps for lack of memory" if self.status == -signal.SIGKILL else ""
        return f"The worker process was killed by {signal_name(-self.status)}{hint}."
