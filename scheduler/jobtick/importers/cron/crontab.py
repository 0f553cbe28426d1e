"""User crontabs, /etc/crontab and the files in cron.d."""

import re
from collections import Counter
from pathlib import Path

from jobtick.errors import ScheduleError, shown
from jobtick.importers import lateness, shell_line
from jobtick.importers.cron import files as cron_files
from jobtick.importers.cron.env import carry_command, read_setting
from jobtick.importers.cron.job_line import CronLine, check_command, split_line, unescaped
from jobtick.importers.cron.times import carry_cron_times
from jobtick.importers.entry import WATCH, Draft, Options, Report, User
from jobtick.timing.zones import zone


def import_crontab(report: Report, path: Path | None, text: str, options: Options, *, system: bool) -> None:
    """Add an entry for each job. With no `path` it is from standard input."""
    source = str(path or "stdin")
    owner = None if system else cron_files.owner(path)
    settings: dict[str, str] = {}
    drafts: list[tuple[Draft, shell_line.Flock | None]] = []
    first = len(report.entries)
    for number, written in enumerate(text.split("\n"), 1):
        line = written.strip()
        try:
            if line and not line.startswith("#") and not read_setting(line, settings):
                draft, job = Draft(source, number), split_line(line, system)
                identify(draft, job, settings, owner if options.machine else None)
                if user := job.user or owner:
                    draft.user = User(user)
                _carry_job(draft, job, settings)
                drafts.append((draft, shell_line.find_flock(unescaped(job.command))))
        except ScheduleError as error:
            report.refuse(source, number, error)
            if not re.search(r"@reboot|never fire", str(error)):
                report.note(
                    f"{source}: cron itself rejects a file with a bad line, so its jobs may never have run."
                )

    sharers = Counter(lock.path for _, lock in drafts if lock)
    for draft, lock in drafts:
        if lock:
            _carry_flock(draft, lock, sharers[lock.path] > 1, options)
        report.carry(draft, options)
    report.entries[first:] = sorted(report.entries[first:], key=lambda entry: entry.line)
    if any(entry.schedule for entry in report.entries[first:]):
        _add_notes(report, path, text)


def identify(draft: Draft, job: CronLine, settings: dict[str, str], owner: str | None) -> None:
    """Set the timing, the zone and the id."""
    carry_cron_times(draft, job.times)
    check_command(job)
    if settings.get("CRON_TZ"):
        draft.fields["tz"] = zone(settings["CRON_TZ"]).key
        draft.warn("CRON_TZ gives the zone, as in cronie. Debian's cron ignores it and uses the host's.")
    draft.id = job.id(draft.fields.get("tz", ""), owner)


def _carry_job(draft: Draft, job: CronLine, settings: dict[str, str]) -> None:
    if user := job.seeming_user:
        draft.warn(f"{shown(user)} looks like a user column. If it is, pass --format system-crontab.")
    draft.fields |= {"attempts": 1, "overlap": "allow", "missed": "skip", "stdin": job.stdin}
    draft.fields["deadline"] = lateness.as_under_cron(draft.fields)
    carry_command(draft, unescaped(job.command), settings)
    draft.fields["cwd"] = settings.get("HOME") or "~"
    if "n" in job.options:
        draft.warn(f"The option -n, to mail only on failure, is dropped: {WATCH}.")
    if "q" in job.options:
        draft.warn("The option -q, to log nothing, is dropped: every run is in the history.")
    if job.input:
        draft.warn(
            r"A bare % (percent) ends the command, and the rest is its input. For a percent sign write \%."
        )
    if "\\\\" in job.command:
        draft.warn(
            r"\\ stays two backslashes, as in cronie. Debian's cron makes it one: for that, remove one."
        )


def _carry_flock(draft: Draft, lock: shell_line.Flock, shared: bool, options: Options) -> None:
    overlap = draft.fields["overlap"] = "queue" if lock.waits else "skip"
    draft.warn(
        f'flock protects one host only. It stays in the command, and overlap "{overlap}" covers all workers.'
    )
    if lock.waits:
        del draft.fields["deadline"]
        draft.warn(
            "One run waits its turn, with no deadline, where flock let any number wait. "
            "So two may run late after the workers have been away."
        )
    if shared:
        draft.fields["lock"] = options.id_of(f"flock:{lock.path}")[:200]
        draft.warn("Other lines use the same lock file, so they share a lock, and each waits its turn.")


def _add_notes(report: Report, path: Path | None, text: str) -> None:
    report.note(
        "As under cron, a crontab line gets one attempt, no timeout, and no run after an outage. A run that no "
        "worker starts within its deadline is missed, so give workers the --concurrency for lines that coincide."
    )
    report.note(f"cron mails what a job prints. Here it is kept with the run, and {WATCH}.")
    report.note("cron gives a command a bare environment. Here it has the worker's.")
    if not text.rstrip(" \t").endswith("\n"):
        report.note(
            f"{path or 'stdin'}: There is no final newline, so cron may have ignored the last line, or all."
        )
    if cron_files.is_for_busybox(path):
        report.note(
            f"{path}: BusyBox's crond reads this folder, and it is imported as Debian's cron would read it. "
            "BusyBox ignores most variables, takes % as an ordinary character, counts */N in the day of "
            "the month from 0, and skips a slot while the line is still running."
        )
