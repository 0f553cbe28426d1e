"""Reads the text of an RFC 5545 recurrence rule, with any DTSTART, EXDATE and RDATE lines."""

import re
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from jobtick.errors import Fault, ScheduleError, shown, suggestion
from jobtick.timing.wallclock import first_instant, offset_at
from jobtick.timing.zones import zone

MAX_LENGTH = 10_000
MAX_COUNT = 10_000
FREQUENCIES = ("YEARLY", "MONTHLY", "WEEKLY", "DAILY", "HOURLY")
WEEKDAYS = ("MO", "TU", "WE", "TH", "FR", "SA", "SU")
WALL_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001 - wall times have no zone.

_RANGES = {
    "BYSECOND": (0, 59),
    "BYMINUTE": (0, 59),
    "BYHOUR": (0, 23),
    "BYMONTH": (1, 12),
    "BYMONTHDAY": (-31, 31),
    "BYYEARDAY": (-366, 366),
    "BYWEEKNO": (-53, 53),
    "BYSETPOS": (-366, 366),
    "INTERVAL": (1, 100_000),
    "COUNT": (1, MAX_COUNT),
}
_PARTS = ("FREQ", "UNTIL", "BYDAY", "WKST", *_RANGES)
_LINES = ("RRULE", "DTSTART", "EXDATE", "RDATE")
_EXAMPLE = 'Write it like "FREQ=WEEKLY;INTERVAL=2;BYDAY=FR".'
# Calendar programs fold a long line, and go on after a space. People indent whole lines.
_FOLD = re.compile(rf"\r?\n[ \t](?![ \t]*(?:{'|'.join(_LINES)}|FREQ=))", re.IGNORECASE)
_TZID = re.compile(r'TZID\s*=\s*("[^"]*"|[^;:\n]*)', re.IGNORECASE)


class Stamp(NamedTuple):
    """A date, or a date and time, as it is written."""

    wall: int
    zone: str | None  # that it names
    whole_day: bool

    def wall_in(self, tz: str) -> int:
        if self.zone in (None, tz) or self.whole_day:
            return self.wall
        instant = first_instant(zone(self.zone), self.wall)
        return instant + offset_at(zone(tz), instant)


class Rule(NamedTuple):
    text: str
    freq: str
    numbers: dict[str, tuple[int, ...]]  # by part, in order
    weekdays: tuple[
        tuple[int, int], ...
    ]  # BYDAY: which in its month or year, or 0 for each, and the day from Monday
    week_start: int
    until: Stamp | None
    start: Stamp | None
    start_zone: str | None  # the TZID of that
    excluded: tuple[Stamp, ...]
    added: tuple[Stamp, ...]

    @property
    def interval(self) -> int:
        return self.numbers.get("INTERVAL", (1,))[0]

    @property
    def has_weeks_alone(self) -> bool:
        """Whether it numbers weeks, and names no day in them."""
        return "BYWEEKNO" in self.numbers and not (
            self.weekdays or self.numbers.keys() & {"BYMONTHDAY", "BYYEARDAY"}
        )


def check_rrule(value: object) -> str:
    """Answers it in capitals, a line for each property. Whether it ever fires depends on its start too."""
    if not isinstance(value, str):
        raise invalid(value, _EXAMPLE)
    if len(value) > MAX_LENGTH:
        raise invalid(value, f"It has {len(value):,} characters, and the limit is {MAX_LENGTH:,}.")
    return read_rule(value).text


@lru_cache(maxsize=4096)
def read_rule(text: str) -> Rule:
    stamps: dict[str, list[Stamp]] = {name: [] for name in _LINES}
    lines, rules, start_zone = [], [], None
    unfolded = _TZID.sub(
        lambda found: f"TZID={_zone_name(text, found[1])}", _FOLD.sub("", text.lstrip("\ufeff"))
    )
    for line in re.sub(r"\s*([;,=])\s*", r"\1", unfolded).upper().split():
        head, colon, body = line.partition(":")
        name, *parameters = head.split(";") if colon else ["RRULE"]
        if name not in _LINES:
            raise invalid(
                text,
                f"It can have the lines {', '.join(_LINES)}, and not {shown(name)}.{suggestion(name, _LINES)}",
            )
        if name == "RRULE":
            rules.append((body or head).strip(";"))
        else:
            named = next((zone(each[5:]).key for each in parameters if each.startswith("TZID=")), None)
            stamps[name] += (_stamp(text, name, each, named) for each in body.split(","))
            start_zone = named if name == "DTSTART" else start_zone
            line = re.sub(r"TZID=[^;:]+", f"TZID={named}", line)
        lines.append(line)
    if len(rules) != 1 or len(stamps["DTSTART"]) > 1:
        raise invalid(text, f"It needs one rule, and at most one DTSTART. {_EXAMPLE}")

    parts = _parts(text, rules[0])
    rule = Rule(
        text="\n".join(lines),
        freq=parts["FREQ"],
        numbers={name: _numbers(text, name, parts[name]) for name in _RANGES if name in parts},
        weekdays=tuple(sorted({_weekday(text, each) for each in parts["BYDAY"].split(",")}))
        if "BYDAY" in parts
        else (),
        week_start=_weekday(text, parts.get("WKST", "MO"))[1],
        until=_stamp(text, "UNTIL", parts["UNTIL"], None) if "UNTIL" in parts else None,
        start=next(iter(stamps["DTSTART"]), None),
        start_zone=start_zone,
        excluded=tuple(stamps["EXDATE"]),
        added=tuple(stamps["RDATE"]),
    )
    if rule.freq not in ("YEARLY", "MONTHLY") and any(nth for nth, _ in rule.weekdays):
        raise invalid(
            text, "A number in BYDAY goes with FREQ=MONTHLY or YEARLY. For every second week, use INTERVAL=2."
        )
    return rule


def with_part(text: str, part: str) -> str:
    """A rule's text, as `check_rrule` gives it, with one more part."""
    return "\n".join(f"{line.rstrip(';')};{part}" if "FREQ=" in line else line for line in text.split("\n"))


def _zone_name(text: str, written: str) -> str:
    name = written.strip(' "')
    try:
        return zone(name).key
    except ScheduleError as error:
        advice = " Outlook has names of its own." * (" " in name) + str(error).partition(f"{shown(name)}.")[2]
        raise invalid(text, f"Its TZID, {shown(name)}, is no IANA time zone.{advice}") from None


def _parts(text: str, rule: str) -> dict[str, str]:
    parts: dict[str, str] = {}
    for part in rule.split(";"):
        name, _, value = part.partition("=")
        if name not in _PARTS:
            raise invalid(
                text, f"{shown(name)} is no part of a rule.{suggestion(name, _PARTS) or ' ' + _EXAMPLE}"
            )
        if name in parts:
            raise invalid(text, f"{name} is given twice. Keep one.")
        parts[name] = value
    freq = parts.get("FREQ", "")
    if freq in ("MINUTELY", "SECONDLY"):
        raise invalid(text, "A rule is hourly or slower. Use cron or every, or BYMINUTE with FREQ=HOURLY.")
    if freq not in FREQUENCIES:
        raise invalid(
            text, f"It needs a FREQ, which is one of {', '.join(FREQUENCIES)}.{suggestion(freq, FREQUENCIES)}"
        )
    if "COUNT" in parts and "UNTIL" in parts:
        raise invalid(text, "It has both COUNT and UNTIL. Keep one.")
    return parts


def _numbers(text: str, name: str, written: str) -> tuple[int, ...]:
    least, most = _RANGES[name]
    words = written.split(",") if name.startswith("BY") else [written]
    for word in words:
        if not (
            re.fullmatch(r"[+-]?[0-9]{1,9}", word) and least <= int(word) <= most and (int(word) or not least)
        ):
            raise invalid(
                text, f"{name} is {shown(word)} (allowed: {least} to {most:,}{', but not 0' * (least < 0)})."
            )
    return tuple(sorted(set(map(int, words))))


def _weekday(text: str, word: str) -> tuple[int, int]:
    found = re.fullmatch(rf"([+-]?(?:[1-4]?[1-9]|[1-5]0|5[1-3]))?({'|'.join(WEEKDAYS)})", word)
    if not found:
        near = suggestion(word[:2], WEEKDAYS)
        raise invalid(
            text, f"{shown(word)} is no weekday. Write MO to SU, or -1FR for the last Friday.{near}"
        )
    return int(found[1] or 0), WEEKDAYS.index(found[2])


def _stamp(text: str, name: str, word: str, named: str | None) -> Stamp:
    found = re.fullmatch(r"[0-9]{8}(T[0-9]{6}(Z)?)?", word.replace("-", "").replace(":", ""))
    try:
        moment = datetime.fromisoformat(found[0].removesuffix("Z") if found else "")
    except ValueError:
        moment = None
    if not (found and moment and moment.year >= 1900):
        raise invalid(
            text, f"{name} is {shown(word)}. Write it like 20270104T090000 or 20270104, from 1900 on."
        )
    wall = (min(moment, moment.replace(year=9000, day=1)) - WALL_EPOCH) // timedelta(seconds=1)
    return Stamp(wall, "UTC" if found[2] else named, not found[1])


def invalid(value: object, fix: str, advice: str = "") -> ScheduleError:
    return ScheduleError(Fault(f"Invalid value for rrule: {shown(value)}. {fix}", "rrule", advice))
