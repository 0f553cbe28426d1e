"""With one attempt to a process: tells the threads and programs that an attempt leaves from those of earlier ones."""

import os
import resource
import threading
from contextlib import suppress
from functools import partial

import psutil

from jobtick_workers.executor.programs import living
from jobtick_workers.executor.work import RunningWork, SoleWork
from jobtick_workers.groups import session_members


class Leftovers:
    def __init__(self) -> None:
        self._threads = set(threading.enumerate())
        self._programs = session_members(os.getpid())
        self._children_usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        self._forked = False
        os.register_at_fork(after_in_parent=partial(setattr, self, "_forked", True))

    def note_threads(self, work: RunningWork) -> None:
        """Those that have begun since the last call are this work's, and not that of any that follows."""
        if threading.active_count() > 1:
            threads = set(threading.enumerate())
            SoleWork.left.update(dict.fromkeys(threads - self._threads, work))
            self._threads = threads

    def note_programs(self, work: RunningWork) -> None:
        """After a success, what it has started is there to stay. Looking costs too much to do without a sign."""
        usage, self._children_usage = self._children_usage, resource.getrusage(resource.RUSAGE_CHILDREN)
        if work.programs or self._forked or usage != self._children_usage:
            self._forked = False
            self.new_programs()

    def new_programs(self) -> list[psutil.Process]:
        """Those in this process's session that were not there at the last call."""
        earlier, self._programs = self._programs, session_members(os.getpid())
        found = []
        for pid in self._programs - earlier:
            with suppress(psutil.Error):
                found.append(psutil.Process(pid))
        return living(found)
