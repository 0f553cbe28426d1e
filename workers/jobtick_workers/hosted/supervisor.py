"""The supervisor as a guest: it forks nothing, reaps nothing and changes no signal."""

import asyncio
from contextlib import suppress
from contextvars import Context

from jobtick.runtime.log import EventLog
from jobtick.services.lifetime import Stop
from jobtick_workers.hosted.child import ChildThread
from jobtick_workers.settings import Settings
from jobtick_workers.supervisor.child_handle import ChildHandle
from jobtick_workers.supervisor.supervisor import Supervisor


class HostedSupervisor(Supervisor):
    def __init__(
        self, settings: Settings, log: EventLog, stop: Stop, loop: asyncio.AbstractEventLoop, context: Context
    ) -> None:
        super().__init__(settings, log, stop)
        self._loop = loop
        self._context = context

    def _take_over_process(self) -> None:
        pass

    def _reap(self) -> None:
        pass

    def _wants_children(self) -> bool:
        return super()._wants_children() and not self._loop.is_closed()

    def _new_child(self, isolated: bool) -> ChildHandle:
        return ChildThread(self._settings, isolated, self._loop, self._context)

    def _listen(self) -> None:
        super()._listen()
        self._update_guard()  # at once, since nothing else would end a command if this process were killed

    def _update_guard(self) -> None:
        """The guard is a process, so it starts only with the first command."""
        groups = [group for child in self._children for group in child.commands.values()]
        if groups != self._guarded or (groups and not self._guard.alive):
            with suppress(OSError):
                self._guard.watch(groups)
                self._guarded = groups
