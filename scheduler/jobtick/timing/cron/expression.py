"""Cron expressions: what is valid, and when one is next due."""

from functools import lru_cache, partial
from typing import NamedTuple

from jobtick.errors import Fault, ScheduleError, shown, suggestion
from jobtick.timing.cron import fields as cron_fields
from jobtick.timing.cron.days import next_day
from jobtick.timing.cron.fields import UNRESTRICTED, expand
from jobtick.timing.times_of_day import TimesOfDay
from jobtick.timing.wallclock import HORIZON, WallSearch, elapsed_slot, fixed_slot
from jobtick.timing.zones import zone

MAX_LENGTH = 1000
NICKNAMES = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}

_LONGEST_MONTH = (0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_EVERY_DAY = ("*", "*", "*")


def check_cron(value: object) -> str:
    """Refuse an expression that is invalid or can never fire. Answers it with single spaces."""
    if not isinstance(value, str):
        raise _invalid(value, 'Use text, such as "30 3 * * *".')
    if len(value) > MAX_LENGTH:
        raise _invalid(value, f"It has {len(value):,} characters, and the limit is {MAX_LENGTH:,}.")
    return _parse(value).text


class Cron:
    """The slots of a cron expression in a zone."""

    __slots__ = ("_pattern", "_zone")

    def __init__(self, expression: str, tz: str) -> None:
        self._pattern = _parse(expression)
        self._zone = zone(tz)

    @property
    def search(self) -> WallSearch:
        return self._pattern.search

    def after(self, ms: int) -> int | None:
        """The first slot strictly later than an instant."""
        if ms >= HORIZON * 1000:
            return None
        rule = elapsed_slot if self._pattern.elapsed else fixed_slot
        slot = rule(self._pattern.search, self._zone, ms // 1000)
        return slot * 1000 if slot is not None and slot < HORIZON else None


def six_fields(expression: str) -> list[str]:
    """Second, minute, hour, day of month, month and day of week, as written or as a nickname implies."""
    fields = expression.split()
    if fields and fields[0].startswith("@"):
        fields = _behind_nickname(" ".join(fields)).split()
    elif fields and "=" in fields[0] and fields[0].upper().startswith(("TZ=", "CRON_TZ=")):
        raise _invalid(expression, "Give the zone as tz, outside the expression.")
    if len(fields) == 5:
        return ["0", *fields]
    if len(fields) != 6:
        raise _wrong_count(expression, fields)
    return fields


class _Pattern(NamedTuple):
    text: str
    search: WallSearch
    elapsed: bool


@lru_cache(maxsize=16_384)
def _parse(expression: str) -> _Pattern:
    second, minute, hour, day, month, weekday = six_fields(expression)
    seconds = expand(cron_fields.SECOND, second).values
    minutes = expand(cron_fields.MINUTE, minute).values
    times = TimesOfDay(expand(cron_fields.HOUR, hour).values, minutes, seconds)
    days = None if (day, month, weekday) == _EVERY_DAY else partial(next_day, day, month, weekday)
    if days and not _has_a_date(day, month, weekday):
        raise _invalid(
            expression,
            f"It can never fire: month {month} has no day {day}.",
            "Use L for the last day of a month, or pause the schedule to park it.",
        )
    return _Pattern(" ".join(expression.split()), partial(times.search, days), "*" in (minute[0], hour[0]))


def _has_a_date(day: str, month: str, weekday: str) -> bool:
    days, months = expand(cron_fields.DAY, day), expand(cron_fields.MONTH, month).values
    expand(cron_fields.WEEKDAY, weekday)
    if weekday not in UNRESTRICTED or days.relative or days.values[0] <= 29:
        return True
    return any(days.values[0] <= _LONGEST_MONTH[number] for number in months)


def _behind_nickname(text: str) -> str:
    nickname = text.lower()
    if nickname in NICKNAMES:
        return NICKNAMES[nickname]
    if nickname == "@reboot":
        raise _invalid(text, "A schedule belongs to no machine.", "Start that job from your process manager.")
    if nickname.startswith("@every"):
        raise _invalid(
            text, "It is an interval.", 'For that, use every in place of cron, as in every="1h30m".'
        )
    raise _invalid(text, f"The nicknames are {', '.join(NICKNAMES)}.{suggestion(nickname, NICKNAMES)}")


def _wrong_count(expression: str, fields: list[str]) -> ScheduleError:
    near = suggestion(fields[0], NICKNAMES) if len(fields) == 1 else ""
    return _invalid(
        expression,
        "It needs 5 fields (minute, hour, day of month, month, day of week), or 6 with seconds first, "
        f"and has {len(fields)}.{near}",
        "There is no year field: use start and end, or calendar." * (len(fields) == 7),
    )


def _invalid(value: object, fix: str, advice: str = "") -> ScheduleError:
    return ScheduleError(Fault(f"Invalid value for cron: {shown(value)}. {fix}", "cron", advice))
