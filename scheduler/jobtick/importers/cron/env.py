"""The `NAME=value` lines of a crontab or anacrontab, and what they mean for the jobs below them."""

import re

from jobtick.errors import ScheduleError, shown
from jobtick.importers import shell_line
from jobtick.importers.entry import WATCH, Draft

MAX_LINE = 10_000
MAX_VARIABLES = 200
MAX_ENVIRONMENT = 32_000

_SETTING = re.compile(r"""(["']?)([^\s=@*#"'0-9~][^\s="']*)\1\s*=\s*(.*)""")
# These steer cron itself, and mean nothing to a command.
_DIRECTIVES = frozenset(
    {"MAILTO", "MAILFROM", "CONTENT_TYPE", "CONTENT_TRANSFER_ENCODING", "CRON_TZ", "RANDOM_DELAY"}
    | {"START_HOURS_RANGE", "PREFERRED_HOUR", "NO_MAIL_OUTPUT"}
)


def read_setting(line: str, settings: dict[str, str], verbatim: bool = False) -> bool:
    """If a line sets a variable, record it. A `verbatim` value keeps its quotes and opening spaces."""
    if len(line) > MAX_LINE:
        raise ScheduleError(f"The line is longer than {MAX_LINE:,} characters. Move its work to a script.")
    setting = _SETTING.fullmatch(line)
    if not setting:
        return False
    _, name, value = setting.groups()
    if len(settings) >= MAX_VARIABLES and name not in settings:
        raise ScheduleError(f"More than {MAX_VARIABLES} variables are set. Move them to the worker.")
    if len(value) + sum(map(len, settings.values())) + sum(map(len, settings)) > MAX_ENVIRONMENT:
        raise ScheduleError(
            f"The variables are over {MAX_ENVIRONMENT:,} characters. Move them to the worker."
        )
    quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
    if verbatim and name not in _DIRECTIVES:
        settings[name] = line.partition("=")[2]
    else:
        settings[name] = value[1:-1] if quoted else value
    return True


def carry_command(draft: Draft, line: str, settings: dict[str, str]) -> None:
    """Set the command, with the shell and the environment that cron would give it."""
    secrets, line = shell_line.without_leading_secrets(line)
    shell = settings.get("SHELL") or "/bin/sh"
    # A worker runs a plain line with pipefail, and cron does not. dash would exit on `set +o pipefail`.
    plain = shell in ("/bin/sh", "/usr/bin/sh") and not shell_line.may_have_pipeline(line)
    draft.fields["command"] = line if plain else [shell, "-c", line]
    env = draft.without_secrets({name: value for name, value in settings.items() if name not in _DIRECTIVES})
    draft.fields["env"] = env
    draft.leave_out({name: value.strip("'\"") for name, value in secrets.items()})
    for name, value in env.items():
        if reference := re.search(r"\$\{?[A-Za-z_]\w*\}?", value):
            draft.warn(f"{reference[0]} in {name} is not expanded, by cron or here. Write the value out.")
    if "TZ" in env and "CRON_TZ" not in settings:
        draft.warn(
            "TZ is only the command's environment and does not move its slots. The zone comes from --tz."
        )
    if settings.get("MAILTO"):
        draft.warn(
            f"MAILTO {shown(settings['MAILTO'])} gets no mail: output is kept with the run, and {WATCH}."
        )
    if delay := settings.get("RANDOM_DELAY"):
        if re.fullmatch(r"[0-9]{1,5}", delay):
            draft.fields["jitter"] = draft.fields.get("jitter", "") + f"{delay}m"
        else:
            draft.warn(f"RANDOM_DELAY {shown(delay)} is not a number of minutes, and is ignored.")
    draft.warn(*shell_line.habits(line))
