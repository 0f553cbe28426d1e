"""One child as a process: its fork and its signals."""

import os
import secrets
import signal
from collections.abc import Callable
from contextlib import ExitStack, suppress

from jobtick.store.upkeep.processes import host_name
from jobtick_workers.child.capture import flush_streams
from jobtick_workers.child.channel import Channel
from jobtick_workers.groups import die_with_parent, session_groups, signal_group, signal_name
from jobtick_workers.supervisor.child_handle import ChildHandle
from jobtick_workers.supervisor.sockets import connections, hang_up


class ChildProcess(ChildHandle):
    """It leads a session, which holds all that it starts. Nothing here blocks."""

    def __init__(self, live: Callable[[str, Channel], int], in_child: Callable[[], None]) -> None:
        """The child first calls `in_child`, to let go of what is the supervisor's, and then `live` with its name."""
        super().__init__()
        with ExitStack() as on_failure:
            ends = self._connect(on_failure)
            token, supervisor = secrets.token_hex(3), os.getpid()
            flush_streams()
            inherited = connections()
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
                hang_up(inherited)
                if os.getppid() == supervisor:
                    status = live(self.name, Channel(ends, self.state))
            finally:
                os._exit(status)
        for descriptor in (ends.messages, ends.output_writer, ends.control):
            os.close(descriptor)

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
