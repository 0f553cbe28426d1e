"""jobs.toml: schedules as a file, read and written."""

import json
import re
import tomllib
import warnings
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, cast

import tomli_w

from jobtick.errors import ScheduleError, printable, shown, suggestion
from jobtick.formats.text import read_text
from jobtick.model.exported import ExportedSchedule, ExportedState, says_paused, state_of
from jobtick.model.external import UNFIT
from jobtick.model.field import TIME
from jobtick.model.overrides import check_fields, laid_over
from jobtick.model.preview import is_finished
from jobtick.model.schedule import FIELDS, TIMINGS, Schedule, problems
from jobtick.model.stored import StoredSchedule
from jobtick.model.values import MAX_DEPTH, check_count, check_group, check_text, invalid
from jobtick.model.work import FOR_COMMANDS, given_fields
from jobtick.runtime import masking
from jobtick.timing.days_off import check_days_off
from jobtick.timing.holiday_calendars import AmbiguousPlaceError
from jobtick.timing.instants import parse_time

MAX_BYTES = 64 * 1024 * 1024
MAX_FAULTS = 1000

_SECTIONS = ("group", "defaults", "schedules", "groups", "state")
_JSON_FIELDS = ("args", "kwargs")
_TASK_FIELDS = ("task", "types", *_JSON_FIELDS)
_COMMAND_FIELDS = ("command", *FOR_COMMANDS)
_STRING_OR_COMMENT = re.compile(
    r'''"""(?:[^"\\]++|\\.|"(?!""))*+"{0,5}|"(?:[^"\\\n]++|\\.)*+"?|#[^\n]*+'''
    r"""|'''(?:[^']++|'(?!''))*+'{0,5}|'[^'\n]*+'?""",
    re.DOTALL,
)
_LONG_DOTTED_KEY = re.compile(r"(?:\.[^.,=\n]*+){100}")


@dataclass(frozen=True)
class Manifest:
    """What a jobs.toml holds."""

    group: str | None
    schedules: tuple[Schedule, ...]
    owners: dict[str, str] = field(default_factory=dict)  # by id, for those that [groups] gives another group


def load_manifest(path: Path) -> Manifest:
    """Read and check a whole file. The `ScheduleError` has a line for each fault."""
    name = printable(str(path))
    try:
        document = _parse_toml(read_text(path, MAX_BYTES))
    except ScheduleError as error:
        raise ScheduleError(f"{name}: {error}") from None

    faults = [f"{name}: {fault}" for fault in _outline_faults(document)]
    defaults, wrong = _check_defaults(_table(document, "defaults"))
    faults += [f"{name}, [defaults]: {fault}" for fault in wrong]
    schedules, states = [], _table(document, "state")
    for id, table in _table(document, "schedules").items():
        if len(faults) >= MAX_FAULTS:
            faults.append(f"{name}: Stopped after {len(faults):,} errors. Fix these and check again.")
            break
        schedule, wrong = _read_schedule(id, table, defaults)
        faults += [f"{name}, schedule {shown(id)}: {fault}" for fault in wrong]
        if schedule and id in states:
            try:
                schedule = ExportedSchedule.of(schedule, _read_state(states[id]))
                if "override" in schedule.state:
                    laid_over(schedule, schedule.state["override"])
            except ScheduleError as error:
                faults.append(f"{name}, state of {shown(id)}: {error}")
        if schedule:
            schedules.append(schedule)
    owners, wrong = _read_groups(_table(document, "groups"), _table(document, "schedules"))
    faults += [f"{name}, [groups]: {fault}" for fault in wrong[:MAX_FAULTS]]
    if faults:
        raise ScheduleError("\n".join(faults))
    return Manifest(document.get("group"), tuple(schedules), owners)


def dump_manifest(
    schedules: Iterable[Schedule], group: str | None = None, with_state: bool = True
) -> Iterator[str]:
    """The text of a jobs.toml that loads as these schedules, in one piece for each, with where stored ones stand."""
    gap = ""
    if group is not None:
        yield tomli_w.dumps({"group": check_group(group)})
        gap = "\n"
    groups: dict[str, list[str]] = {}
    for schedule in schedules:
        stored = schedule if isinstance(schedule, StoredSchedule) else None
        if stored and stored.group not in (None, group):
            groups.setdefault(str(stored.group), []).append(stored.id)
        state = ""
        if stored and with_state:
            fields = {name: value for name, value in stored._given.items() if name != "paused"}
            schedule = Schedule._unchecked(
                stored.id, fields | {"paused": True} if says_paused(stored) else fields
            )
            state = "\n" + tomli_w.dumps({"state": {stored.id: state_of(stored)}})
        elif stored and is_finished(stored):
            gap += "# It has finished. Being paused keeps it from running again in another Redis.\n"
            schedule = Schedule(stored.id, **{**given_fields(stored), "paused": True})
        elif stored and stored.limit and stored._counted:
            gap += f"# It has had {stored._counted:,} of its runs. Another Redis would count from none.\n"
        yield gap + _dump_schedule(schedule) + state
        gap = "\n"
    if groups:
        yield gap + tomli_w.dumps({"groups": groups})


def _parse_toml(text: str) -> dict[str, Any]:
    too_deep = ScheduleError(f"It is nested too deeply. Values may be nested {MAX_DEPTH} deep at most.")
    # tomllib takes quadratic time over a dotted key, so that one long line could stall a deploy.
    many_dots = any(line.count(".") >= 100 for line in text.split("\n"))
    if many_dots and _LONG_DOTTED_KEY.search(_STRING_OR_COMMENT.sub("", text)):
        raise too_deep
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    except tomllib.TOMLDecodeError as error:
        reason = str(error)
        place = re.search(r"at line (\d+), column \d+\)$", reason)
        line = text.split("\n")[int(place[1]) - 1] if place else text.rstrip().rpartition("\n")[2]
        raise ScheduleError(
            f"Not valid TOML: {printable(reason[:300])}: {shown(masking.masked(line))}.{_toml_advice(line, reason)}"
        ) from None
    except ValueError:
        raise ScheduleError("It holds a number that is too long. Write it as text, in quotes.") from None


def _toml_advice(line: str, reason: str) -> str:
    if "twice" in reason or "overwrite" in reason:
        return " Each id, and each key of a schedule, may appear only once."
    if re.search("[\u2018\u2019\u201c\u201d]", line):
        return " Replace the curly quotes with straight ones."
    if re.search("[\xa0\u200b\u202f\ufeff]", line):
        return " That line holds a no-break or invisible space: replace it with a plain one."
    if line.lstrip().startswith("[") and "table declaration" in reason:
        return ' An id with anything but letters, digits, - and _ needs quotes: [schedules."digest:42"].'
    if "\\" in line:
        return " Inside double quotes write a backslash twice, or use single quotes."
    return ' Write key = value, with text in quotes, as in every = "5m".'


def _table(document: dict[str, Any], section: str) -> dict[str, Any]:
    value = document.get(section)
    return value if isinstance(value, dict) else {}


def _outline_faults(document: dict[str, Any]) -> Iterator[str]:
    for key, value in list(document.items())[:MAX_FAULTS]:
        if key == "group":
            try:
                check_group(value)
            except ScheduleError as error:
                yield str(error)
        elif key in FIELDS:
            yield f"Key {shown(key)} is outside any table. Move it under [defaults] or [schedules.ID]."
        elif key not in _SECTIONS:
            near = suggestion(key, _SECTIONS)
            yield f"Unknown key {shown(key)}.{near or ' A file holds group, [defaults] and [schedules.ID].'}"
        elif not isinstance(value, dict):
            header = "[schedules.ID], one for each schedule" if key == "schedules" else f"[{key}]"
            yield f"{key} must be a table. Write {header}, in single brackets."


def _read_groups(table: dict[str, Any], ids: Collection[str]) -> tuple[dict[str, str], list[str]]:
    owners: dict[str, str] = {}
    faults = []
    for group, members in table.items():
        try:
            check_group(group)
            if not isinstance(members, list) or not all(isinstance(id, str) for id in members):
                raise invalid(printable(group), members, 'give a list of ids, such as ["report"]')
            for id in members:
                if id not in ids:
                    raise ScheduleError(
                        f"{shown(group)} lists {shown(id)}, which is not in this file. Remove it there."
                    )
                if owners.setdefault(id, group) != group:
                    raise ScheduleError(
                        f"{shown(id)} is in both {shown(owners[id])} and {shown(group)}. Keep one."
                    )
        except ScheduleError as error:
            faults.append(str(error))
    return owners, faults


def _read_state(table: object) -> ExportedState:
    if not isinstance(table, dict):
        raise ScheduleError("It must be a table, as `jobtick export` writes it. Remove it to start afresh.")
    kinds, state = ExportedState.__annotations__, {}
    for key, value in table.items():
        if key not in kinds:
            raise ScheduleError(f"Unknown key {shown(key)}.{suggestion(key, kinds) or ' Remove it.'}")
        if key == "override":
            if not isinstance(value, dict):
                raise invalid(key, value, 'give a table of fields, such as { cron = "0 9 * * *" }')
            value = {name: _decode(name, each) for name, each in check_fields(value).items()}
        elif kinds[key] is datetime:
            value = parse_time(value.isoformat() if isinstance(value, datetime) else value, key)
        elif kinds[key] is int:
            check_count(value, key, 0, 10**12)
        elif kinds[key] is str:
            check_text(value, key, 10_000)
        elif not isinstance(value, bool):
            raise invalid(key, value, "use true or false")
        state[key] = value
    return cast(ExportedState, state)


def _check_defaults(table: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Faulty defaults are left out, so that each is reported once rather than for every schedule."""
    defaults, faults = {}, []
    for key, value in _entries(table):
        try:
            if key not in FIELDS:
                raise ScheduleError(_unknown_key(key, value))
            decoded = _decode(key, value)
            check = parse_time if FIELDS[key].kind is TIME else FIELDS[key].kind.parse
            check(decoded, key)
            defaults[key] = decoded
        except ScheduleError as error:
            faults.append(str(error))
    return defaults, faults


def _read_schedule(id: str, table: object, defaults: dict[str, Any]) -> tuple[Schedule | None, list[str]]:
    if not isinstance(table, dict):
        return None, ["It must be a table: write [schedules.ID], with the schedule's keys below it."]
    own, faults = {}, []
    for key, value in _entries(table):
        try:
            if key not in FIELDS:
                raise ScheduleError(_unknown_key(key, value))
            own[key] = _decode(key, value)
        except ScheduleError as error:
            faults.append(str(error))
    fields = _with_defaults(own, defaults) if defaults else own
    try:
        return Schedule(id, **fields), faults
    except ScheduleError:
        return None, faults + problems(id, fields)


def _entries(table: dict[str, Any]) -> list[tuple[str, Any]]:
    """Older files have `typed`, which asked for what now always happens."""
    return [(key, value) for key, value in table.items() if key != "typed"][:MAX_FAULTS]


def _unknown_key(key: str, value: object) -> str:
    advice = suggestion(key, FIELDS)
    if key == "group":
        advice = " Put it at the top of the file, above every table."
    elif key == "id":
        advice = " The id goes in the header: [schedules.ID]."
    elif key.lower().replace("_", "") in ("timezone", "zone"):
        advice = ' Did you mean "tz"?'
    elif isinstance(value, dict) and value.keys() & set(TIMINGS):
        advice = ' An id with a dot needs quotes: [schedules."reports.daily"].'
    return f"Unknown key {shown(key)}.{advice or ' `jobtick upsert --help` lists the fields.'}"


def _with_defaults(own: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    is_command = "command" in own or ("command" in defaults and "task" not in own)
    unfit: tuple[str, ...] = _TASK_FIELDS if is_command else _COMMAND_FIELDS
    if own.keys() & set(TIMINGS):
        unfit += TIMINGS
    if "at" in own or "follows" in own:
        unfit += ("days_off", "on_day_off", *(("missed", "immediately") if "follows" in own else ()))
    if own.get("external", defaults.get("external")) is True:
        unfit += tuple(UNFIT)
    if own.get("days_off") == []:
        unfit += ("on_day_off",)
    fields = {key: value for key, value in defaults.items() if key not in unfit}
    for key, value in own.items():
        both_tables = isinstance(value, dict) and isinstance(fields.get(key), dict)
        fields[key] = fields[key] | value if both_tables else value
    return fields


def _decode(key: str, value: object) -> object:
    """A file means the same on every host and in every release."""
    if FIELDS[key].kind is TIME and isinstance(value, datetime):
        return value.isoformat()
    if key == "days_off" and isinstance(value, list):
        return list(map(_with_national_days, value))
    # TOML has no null, so `args` and `kwargs` may be given as JSON text.
    if key not in _JSON_FIELDS or not isinstance(value, str):
        return value
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        example = '[1, "two"]' if key == "args" else "{ user = 7 }"
        raise ScheduleError(
            f"Invalid value for {key}: {shown(value)} (write {key} = {example}, or valid JSON in quotes)"
        ) from None


def _with_national_days(entry: object) -> object:
    """Files from 0.1.0 name a country such as GB for its national days alone."""
    try:
        check_days_off([entry])
    except AmbiguousPlaceError as error:
        warnings.warn_explicit(f"{error} It is read as {error.national}.", UserWarning, "jobs.toml", 0)
        return error.national
    except ScheduleError:
        pass  # the schedule reports it
    return entry


def _dump_schedule(schedule: Schedule) -> str:
    fields = given_fields(schedule)
    for key in _JSON_FIELDS:
        if key in fields and not _fits_toml(fields[key]):
            fields[key] = json.dumps(fields[key], ensure_ascii=False)
    document = {"schedules": {schedule.id: fields}}
    text = tomli_w.dumps(document)
    if "\\n" in text and "\\r" not in text:  # A multi-line string would lose its carriage returns.
        text = tomli_w.dumps(document, multiline_strings=True)
    if text.isascii():
        return text
    return "".join(char if char.isascii() or char.isprintable() else f"\\U{ord(char):08x}" for char in text)


def _fits_toml(value: object) -> bool:
    """TOML has no null, and puts tables after the other keys, which may not be their order."""
    try:
        return json.dumps(tomllib.loads(tomli_w.dumps({"it": value}))["it"]) == json.dumps(value)
    except TypeError:
        return False
