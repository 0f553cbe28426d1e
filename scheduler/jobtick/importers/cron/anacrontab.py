"""anacrontab: jobs that run once in a period of days, whenever the machine is on."""

import re

from jobtick.errors import ScheduleError, shown
from jobtick.importers.cron.env import carry_command, read_setting
from jobtick.importers.entry import Draft, Options, Report, User
from jobtick.importers.lines import joined_lines

_DAYS = {
    "1": "* * *",
    "@daily": "* * *",
    "7": "* * 0",
    "@weekly": "* * 0",
    "@monthly": "1 * *",
    "@yearly": "1 1 *",
    "@annually": "1 1 *",
}


def import_anacrontab(report: Report, source: str, text: str, options: Options) -> None:
    """Add an entry for each job."""
    settings: dict[str, str] = {}
    for number, line in joined_lines(text, comments="#", glue=""):
        try:
            if not read_setting(line, settings, verbatim=True):
                report.carry(_read_job(Draft(source, number), line, settings), options)
                report.note(
                    "anacron is usually started with -s, to run its jobs one at a time, and only on mains "
                    "power. Here they are independent: give them the same lock to keep them apart."
                )
        except ScheduleError as error:
            report.refuse(source, number, error)


def _read_job(draft: Draft, line: str, settings: dict[str, str]) -> Draft:
    words = line.split(maxsplit=3)
    if len(words) < 4 or not re.match(r"[0-9@]", line):
        raise ScheduleError("A job needs a period in days, a delay in minutes, a name and a command.")
    period, delay, draft.id, command = words
    if not re.fullmatch(r"[0-9]{1,5}", delay):
        raise ScheduleError(f"Invalid delay: {shown(delay)}. Give a number of minutes.")
    _carry_period(draft, period.lower().lstrip("0"), int(delay), settings.get("START_HOURS_RANGE"))
    draft.fields |= {"attempts": 1, "cwd": "/"}
    carry_command(draft, command, settings)
    # LOGNAME changes nobody's identity. It only suggests who runs this anacron.
    draft.user = User(settings.get("LOGNAME", "").strip() or "root", named=False)
    if odd := [name for name, value in draft.fields["env"].items() if re.match(r"""[\s"']""", value)]:
        draft.warn(f"Unlike cron, anacron keeps the quotes and spaces after the = of {', '.join(odd)}.")
    if settings.get("PREFERRED_HOUR"):
        draft.warn("PREFERRED_HOUR is not carried. Put that hour in cron.")
    return draft


def _carry_period(draft: Draft, period: str, delay: int, hours: str | None) -> None:
    window = re.fullmatch(r"([0-9]{1,2})\s*-\s*[0-9]{1,2}", hours or "0-24")
    if not window:
        raise ScheduleError(f'Invalid START_HOURS_RANGE: {shown(hours)}. Write it like "3-22".')
    if period in _DAYS:
        hour, minute = divmod((int(window[1]) * 60 + delay) % 1440, 60)
        draft.fields["cron"] = f"{minute} {hour} {_DAYS[period]}"
        draft.warn(f"anacron fixes no day or time, so {hour:02}:{minute:02} was chosen. Change cron to suit.")
    elif re.fullmatch(r"[0-9]{1,5}", period):
        draft.fields["every"] = f"{period}d"
        draft.warn("Its first run is due at once, and the rest at that time of day. Set start to choose it.")
    else:
        raise ScheduleError(f"Invalid period: {shown(period or '0')}. Give a number of days, or @monthly.")
    if hours:
        draft.warn("START_HOURS_RANGE does not hold back a late run. Set deadline for that.")
