"""Runs a command, in a process group of its own."""

import errno
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from jobtick.errors import shown
from jobtick.model.run import CurrentRun
from jobtick.model.schedule import Schedule
from jobtick.store.attempts import Outcome
from jobtick.timing.instants import format_time
from jobtick_workers.groups import Guard, signal_group, signal_name

# Time for the rest of a pipeline to end, or for `setsid` to take a daemon out of the group.
_LINGER = 0.5


def run_command(
    schedule: Schedule,
    run: CurrentRun,
    guard: Guard,
    waiting: Callable[[int], AbstractContextManager[object]],
) -> Outcome:
    """`waiting(group)` surrounds the wait for the command. If it raises, the group is sent SIGTERM."""
    argv = (
        ["/bin/sh", "-c", schedule.command] if isinstance(schedule.command, str) else schedule.command or []
    )
    env = {**os.environ, **schedule.env, **_facts(run)}
    cwd = os.path.expanduser(schedule.cwd) if schedule.cwd else None
    try:
        with _input(schedule.stdin) as stdin, guard.enlisting() as enlist:
            process = subprocess.Popen(
                argv, stdin=stdin, cwd=cwd, env=env, start_new_session=True, preexec_fn=enlist
            )
    except OSError as error:
        guard.watch([])
        if cwd is not None and error.filename == cwd:
            return Outcome("failed", f"Cannot enter the folder {shown(cwd)}: {error.strerror}. Check cwd.")
        status = 127 if error.errno == errno.ENOENT else 126
        return Outcome("failed", f"Cannot start {shown(argv[0])}. {_explain(status, env)}", exit_code=status)

    try:
        with waiting(process.pid):
            status = process.wait()
            _clear_group(process.pid)
    except BaseException:
        signal_group(process.pid, signal.SIGTERM)
        raise
    finally:
        guard.watch([])
    if status == 0:
        return Outcome("succeeded", exit_code=0)
    return Outcome("failed", _explain(status, env), exit_code=status if status > 0 else 128 - status)


@contextmanager
def _input(text: str | None) -> Iterator[int]:
    """A file, since a command that reads none of a long input must not block us."""
    if not text:
        yield subprocess.DEVNULL
        return
    with tempfile.TemporaryFile() as file:
        file.write(text.encode())
        file.seek(0)
        yield file.fileno()


def _facts(run: CurrentRun) -> dict[str, str]:
    return {
        "JOBS_RUN_ID": run.id,
        "JOBS_SCHEDULE_ID": run.schedule_id,
        "JOBS_SCHEDULED_FOR": format_time(run.scheduled_for),
        "JOBS_ATTEMPT": str(run.attempt),
        "JOBS_LATENESS": f"{run.lateness.total_seconds():.3f}",
        "JOBS_LAST_SUCCESS": format_time(run.last_success) if run.last_success else "",
    }


def _clear_group(group: int) -> None:
    """What outlived its attempt could overlap the next one."""
    deadline = time.monotonic() + _LINGER
    while signal_group(group, 0):
        if time.monotonic() > deadline:
            signal_group(group, signal.SIGKILL)
            print(
                "jobtick: killed what the command left running. End it with `wait`, or start daemons with `setsid`.",
                file=sys.stderr,
            )
            return
        time.sleep(0.01)


def _explain(status: int, env: dict[str, str]) -> str:
    path = f"PATH was {env.get('PATH', os.defpath)}"
    if status == 127:
        return f"Exit status 127: a program, or the interpreter on its first line, was not found. {path}"
    if status == 126:
        return f"Exit status 126: a program was found but is not executable; try chmod +x. {path}"
    return f"Exit status {status}." if status > 0 else f"Killed by {signal_name(-status)}."
