"""Process groups and sessions: signalling them, and making sure that they die with their owner."""

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress

import psutil

from jobtick.store.connection.link import Link

# Remembers the last line that it was sent, and acts on it when its input ends. A group's leader may lead a session
# too, whose other groups are found where there is a /proc: the owner may have died before it heard of them.
# Then it has Python, which is its first argument, report the death under the names that the line had after a colon.
_GUARD = """
trap '' HUP INT TERM
while read -r line; do groups=${line%%:*} names=${line#*:}; done
for group in $groups; do kill -s KILL -- "-$group"; done
for file in /proc/[0-9]*/stat; do
  read -r line < "$file" || continue
  set -- ${line##*) }
  case " $groups " in *" ${4:-none} "*) kill -s KILL -- "-$3" ;; esac
done
[ -z "$names" ] || exec "$0" -m jobtick_workers.deaths $names
"""


class Guard:
    """A small process that kills the given groups when its owner dies, however that happens.

    With the owner's link, it then tells Redis. See deaths.py.
    """

    def __init__(self, link: Link | None = None) -> None:
        self._link = link
        self._process: subprocess.Popen[bytes] | None = None
        self._lifeline = -1

    @property
    def alive(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def watch(self, groups: Iterable[int], names: Iterable[str] = ()) -> None:
        """These groups, in place of any earlier ones. `names` are the owner's, and then its holders'."""
        line = f"{' '.join(map(str, groups))}:{' '.join(names)}\n".encode()
        if not self.alive:
            self.disown()
            reader, self._lifeline = os.pipe()
            try:
                self._process = subprocess.Popen(
                    ["/bin/sh", "-c", _GUARD, sys.executable],
                    env={**os.environ, **(self._link.as_variables() if self._link else {})},
                    stdin=reader,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )
            finally:
                os.close(reader)
        with suppress(BrokenPipeError):
            os.write(self._lifeline, line)

    def disown(self) -> None:
        """A forked process calls this, or it would hide the owner's death."""
        if self._lifeline >= 0:
            os.close(self._lifeline)
        self._lifeline = -1

    def close(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()
        self.disown()
        self._process = None


def session_members(session: int) -> set[int]:
    """The pids of all in a session but its leader."""
    found = set()
    for pid in psutil.pids():
        try:
            if pid != session and os.getsid(pid) == session:
                found.add(pid)
        except OSError:
            continue
    return found


def session_groups(session: int) -> set[int]:
    groups = set()
    for pid in session_members(session):
        with suppress(OSError):
            groups.add(os.getpgid(pid))
    return groups


def signal_group(group: int, number: int) -> bool:
    """Answers whether the group still had a member. The signal 0 only asks."""
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def die_with_parent() -> None:
    """On Linux this covers a guard that was killed along with its owner."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(1, signal.SIGKILL, 0, 0, 0)  # PR_SET_PDEATHSIG


def adopt_orphans() -> None:
    """A container may have no init to reap them, and an unreaped process keeps its group alive."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)  # PR_SET_CHILD_SUBREAPER
