"""Runs a command, in a process group of its own."""

import errno
import os
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from jobtick.errors import ScheduleError, shown, valid_text
from jobtick.formats.env_file import Variable, read_env_files
from jobtick.model.run import CurrentRun
from jobtick.model.work import Work
from jobtick.runtime.masking import known
from jobtick.store.runs.attempts import Outcome
from jobtick.timing.instants import format_time
from jobtick_workers.executor.programs import CommandGroups
from jobtick_workers.executor.relay import Relay
from jobtick_workers.executor.secrets import given_to
from jobtick_workers.executor.shell import shell_command
from jobtick_workers.executor.waiting import Waiting
from jobtick_workers.executor.work import MARK, RunningWork
from jobtick_workers.groups import signal_name

# These open the dashboard and the routes of alerts, and one file often sets them for all of a host's processes.
_NOT_INHERITED = ("JOBS_WEB_TOKEN", "JOBS_NOTIFY", "JOBS_ROUTE")


class Home(NamedTuple):
    """What a command starts from, whatever tasks have done to this process since."""

    env: Mapping[str, str] = os.environ
    folder: str | None = None
    umask: int = -1
    relay: Relay | None = None


def run_command(
    definition: Work,
    run: CurrentRun,
    work: RunningWork,
    home: Home,
    piped: bool,
    on_start: Callable[[RunningWork, int], object],
) -> Outcome:
    """Its output goes to the work if `piped`, and else to this process's own. `on_start` is told its group."""
    cwd = _folder(definition.cwd, home)
    try:
        variables = _read_variables(definition.env_file, cwd, home)
        argv = (
            shell_command(definition.command)
            if isinstance(definition.command, str)
            else definition.command or []
        )
    except ScheduleError as error:
        return Outcome("failed", str(error))
    work.hide([*given_to(definition), *_secrets_in(variables)])
    # The command gets the file's own bytes, whatever this process's locale.
    from_files = {each.name: os.fsdecode(each.value.encode()) for each in variables}
    # Python holds back what it prints to a pipe, and loses that if it is stopped. `exec` changes no variable.
    defaults = {} if home.relay else {"PYTHONUNBUFFERED": "1"}
    inherited = {name: value for name, value in home.env.items() if name not in _NOT_INHERITED}
    env = {**defaults, **inherited, **definition.env, **from_files, **_facts(run)}
    if mark := None if home.relay else work.mark:
        env[MARK] = mark
    path = work.masked(valid_text(env.get("PATH", os.defpath)))
    streams = (subprocess.PIPE, subprocess.STDOUT) if piped or variables else (None, None)
    if (relay := home.relay) and not relay.merged:
        streams = (subprocess.PIPE, subprocess.PIPE)
    work.flush()
    try:
        with _input(definition.stdin, inherit=bool(relay)) as stdin:
            # A group in the background of its terminal's session would be stopped when it read from that.
            process = subprocess.Popen(
                argv, stdin=stdin, stdout=streams[0], stderr=streams[1], cwd=cwd, env=env, umask=home.umask,
                process_group=None if relay else 0, start_new_session=bool(relay), close_fds=not relay,
            )  # fmt: skip
    except OSError as error:
        if cwd is not None and error.filename == cwd:
            return Outcome("failed", f"Cannot enter the folder {shown(cwd)}: {error.strerror}. Check cwd.")
        if error.filename is None:
            return Outcome("failed", f"Cannot start {shown(argv[0])}: {error.strerror}.")
        code = 127 if error.errno == errno.ENOENT else 126
        return Outcome("failed", f"Cannot start {shown(argv[0])}. {_explain(code, path)}", exit_code=code)

    work.programs.clear()  # its whole group is dealt with here
    groups = CommandGroups(process.pid, mark)
    try:
        on_start(work, process.pid)
        work.on_stop(lambda: groups.signal(signal.SIGTERM))
        status = Waiting(process, groups, work, relay).until_all_have_ended()
    except BaseException:
        groups.signal(signal.SIGTERM)
        raise
    finally:
        work.on_stop(None)
        for pipe in filter(None, (process.stdout, process.stderr)):
            pipe.close()
    if relay:
        relay.status = status
    if status is None:
        return Outcome(
            "failed", "Its exit status is unknown: other code in its process ignores SIGCHLD, or reaped it."
        )
    if status == 0:
        return Outcome("succeeded", exit_code=0)
    return Outcome("failed", _explain(status, path), exit_code=status if status > 0 else 128 - status)


def _read_variables(env_file: str | list[str] | None, cwd: str | None, home: Home) -> list[Variable]:
    patterns = [env_file] if isinstance(env_file, str) else env_file or []
    return read_env_files(
        ("-" * each.startswith("-") + _expanded(each.removeprefix("-"), home) for each in patterns), cwd
    )


def _secrets_in(variables: list[Variable]) -> Iterator[str]:
    """Any value in a file may be one, but masking a short one would blot out ordinary words and numbers."""
    for each in variables:
        yield from known.of_variable(each.name, each.value)
        if len(each.value) >= known.SHORTEST_ANYWHERE:
            yield from (each.value, each.written.strip("'\""))


def _expanded(path: str, home: Home) -> str:
    if path.partition("/")[0] == "~" and "HOME" in home.env:
        return home.env["HOME"] + path[1:]
    return os.path.expanduser(path)


def _folder(cwd: str | None, home: Home) -> str | None:
    base = home.folder if home.folder and os.path.isdir(home.folder) else None
    return os.path.join(base or "", _expanded(cwd, home)) if cwd else base


@contextmanager
def _input(text: str | None, inherit: bool) -> Iterator[int | None]:
    """A file, since a command that reads none of a long input must not block us."""
    if not text:
        yield None if inherit and text is None else subprocess.DEVNULL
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
        "JOBS_NOMINAL": format_time(run.nominal),
        "JOBS_ATTEMPT": str(run.attempt),
        "JOBS_LATENESS": f"{run.lateness.total_seconds():.3f}",
        "JOBS_LAST_SUCCESS": format_time(run.last_success) if run.last_success else "",
    }


def _explain(status: int, path: str) -> str:
    if status == 127:
        return f"Exit status 127: a program, or the interpreter on its first line, was not found. PATH was {path}"
    if status == 126:
        return f"Exit status 126: a program was found but is not executable; try chmod +x. PATH was {path}"
    return f"Exit status {status}." if status > 0 else f"Killed by {signal_name(-status)}."
