"""Runs a line so that it fails when any stage of a pipeline fails, unless that stage only met a closed pipe."""

import shutil
import subprocess
from functools import cache

from jobtick.errors import ScheduleError
from jobtick_workers.executor.pipelines import writing_stages

# With `pipefail` alone, `yes | head -1 && next` would fail, and `ps | grep -q x || start` would now and then start
# a second x. So each stage that writes to a pipe runs in a subshell, under this trap: if the stage died of SIGPIPE, and
# a write to its own pipe does too, it has succeeded. The function hands `$?` on, for a stage that reads it.
_DEFINITION = (
    """_jobtick_stage() { trap '[ $? -ne 141 ] || (echo) 2>/dev/null || exit 0' EXIT; return $1; }; """
)
_BEFORE, _AFTER = "{ _jobtick_stage $? && :; ( ", " ); } "
# In place of dash: read no start-up file, expand no braces, and let `echo` read backslashes, as that does.
_LIKE_SH = ("--norc", "+B", "-O", "xpg_echo")


def shell_command(line: str) -> list[str]:
    stages, shell = writing_stages(line), _shell_with_pipefail()
    if shell is None:
        if stages:
            raise ScheduleError(
                "This worker's /bin/sh lacks pipefail, so it would miss a failure in the pipeline. Install bash."
            )
        return ["/bin/sh", "-c", line]
    insertions = [(start, _BEFORE) for start, _ in stages] + [(end, _AFTER) for _, end in stages]
    for place, text in sorted(insertions, reverse=True):
        line = line[:place] + text + line[place:]
    return [*shell, "-o", "pipefail", "-c", _DEFINITION * bool(stages) + line, "/bin/sh"]


@cache
def _shell_with_pipefail() -> tuple[str, ...] | None:
    """By what it prints, since other code in this process may take its exit status."""
    probe = ["/bin/sh", "-o", "pipefail", "-c", "echo yes"]
    if subprocess.run(probe, stdin=subprocess.DEVNULL, capture_output=True, env={}).stdout:
        return ("/bin/sh",)
    bash = shutil.which("bash", path="/bin:/usr/bin:/usr/local/bin") or shutil.which("bash")
    return (bash, *_LIKE_SH) if bash else None
