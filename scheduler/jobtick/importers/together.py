"""What can be settled only once every entry is known: distinct ids, files for secrets, and workers."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from jobtick.errors import ScheduleError, shown
from jobtick.importers.entry import Entry, Options, Report, safe

ENV_FOLDER = "/etc/jobtick/env"

SAME_ID = "An earlier entry has the id {}. If they are the same job, delete one."

# With those that would make a part of the path empty, hidden, or a step upwards.
_UNFIT_FOR_A_PATH = re.compile(r"[^\w.@/-]|(?:^|(?<=/))[./]")


def settle(report: Report, options: Options) -> None:
    ids = distinct([entry.schedule.id for entry in report.entries if entry.schedule])
    for place, entry in enumerate(report.entries):
        if entry.schedule and (id := next(ids)) != entry.schedule.id:
            report.entries[place] = entry.changed(SAME_ID.format(shown(entry.schedule.id)), id=id)
    report.entries[:] = _with_env_files(report.entries)
    if options.machine:
        report.notes += _workers(report.entries, options.machine)


def distinct(ids: list[str], reserved: Iterable[str] = ()) -> Iterator[str]:
    """The same ids in order, with -2, -3 and so on after one that is used already."""
    uses = Counter(set(reserved))
    taken = {*ids, *uses}
    for id in ids:
        uses[id] += 1
        other = id
        if uses[id] > 1:
            while (other := f"{id[:190]}-{uses[id]}") in taken:
                uses[id] += 1
            taken.add(other)
        yield other


def env_path(name: str) -> str:
    """Where a worker is to keep variables that an import cannot write down. No two names share a file."""
    escaped = _UNFIT_FOR_A_PATH.sub(lambda found: "".join(f"%{byte:02X}" for byte in found[0].encode()), name)
    return f"{ENV_FOLDER}/{escaped}.env"


def _with_env_files(entries: list[Entry]) -> Iterator[Entry]:
    """Give each entry that lacks variables a file for them.

    The file is optional, since the worker's environment serves as well. But that has one value for a
    name, so the file is required where entries on one queue need different ones.
    """
    users: dict[tuple[str | None, str], dict[str, str]] = defaultdict(dict)  # an id for each origin
    for entry in entries:
        if entry.schedule:
            for name, origin in entry.lacks.items():
                users[entry.schedule.queue, name].setdefault(origin, entry.schedule.id)

    for entry in entries:
        if not (entry.lacks and (schedule := entry.schedule)):
            yield entry
            continue
        path = env_path(schedule.id)
        clashes = [
            f"{shown(rival)} needs another value of {name}, so the worker's environment cannot serve both."
            for name, own in entry.lacks.items()
            if (rival := next((id for its, id in users[schedule.queue, name].items() if its != own), None))
        ]
        advice = f"Set {', '.join(entry.lacks)} in {path} on the worker"
        advice += ". It fails until that file exists." if clashes else ", or in the worker's environment."
        own_file = path if clashes else f"-{path}"
        others = [schedule.env_file] if isinstance(schedule.env_file, str) else schedule.env_file or []
        files = [*others, own_file] if entry.own_file_last else [own_file, *others]
        try:
            yield entry.changed(*clashes, advice, env_file=files)
        except ScheduleError as error:
            yield Entry(entry.source, entry.line, None, (safe(str(error)),))


def _workers(entries: list[Entry], machine: str) -> Iterator[str]:
    users: dict[str, set[str]] = defaultdict(set)
    for entry in entries:
        if entry.schedule and entry.schedule.queue:
            users[entry.schedule.queue].add(entry.user.name if entry.user else "")
    for queue, names in sorted(users.items()):
        unit = f"jobtick-worker@{queue}.service"
        user = "USER" if len(names) > 1 or "" in names else min(names)
        who = "the user that its jobs ran as" if user == "USER" else user
        yield safe(
            f"On {machine}, start `jobtick worker {queue}` as {who}. With the units in deploy/systemd, set "
            f"User={user} with `systemctl edit {unit}`, then run `systemctl enable --now {unit}`."
        )
        if len(names) > 1:
            yield f"The jobs on {queue} may have run as different users. If so, give each user's a queue."
