"""A timeline in plain English."""

import re
from collections.abc import Sequence
from datetime import timedelta
from functools import lru_cache

from jobtick.errors import shown
from jobtick.timing.calendar import own_zone
from jobtick.timing.cron.expression import six_fields
from jobtick.timing.cron.fields import DAY, MONTH, UNRESTRICTED, WEEKDAY, Field, expand, number
from jobtick.timing.days_off import DAY_NAMES, WEEKDAYS, is_place
from jobtick.timing.durations import spell_duration
from jobtick.timing.holiday_calendars import has_working_weekends, last_year
from jobtick.timing.instants import format_time, from_ms
from jobtick.timing.rrule.recurrence import recurrence
from jobtick.timing.rrule.words import listed, rule_in_words
from jobtick.timing.timeline import Timeline

_SHORTEST_MONTH = (31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
# A holiday calendar that ends before this year is said to. Most end in 2100.
_FAR_OFF = 2090
_RANGE = re.compile(r"([0-9]+)-([0-9]+)(/?)")
_OPEN_STEP = re.compile(r"(^|,)[0-9]+/")
_ODD_ORDINAL = re.compile(r"\b([2-5][1-3])th\b")


def describe(timeline: Timeline) -> str:
    """Such as `At 03:30 every day (Asia/Tashkent)` or `Every 5 minutes`."""
    if timeline.cron is not None:
        text = f"{_cron_in_words(timeline.cron)} ({timeline.tz})"
    elif timeline.calendar is not None:
        text = "Calendar " + " and ".join(f'"{expression}"' for expression in timeline.calendar)
        if not all(map(own_zone, timeline.calendar)):
            text += f" ({timeline.tz})"
    elif timeline.rrule is not None:
        text = f"{rule_in_words(recurrence(timeline.rrule, timeline.start, timeline.tz))} ({timeline.tz})"
    elif timeline.follows is not None:
        names = listed(map(shown, timeline.follows))
        text = (
            f"After each success of {names}"
            if len(timeline.follows) == 1
            else f"When {names} have each succeeded"
        )
    elif timeline.every is not None:
        words = spell_duration(timedelta(milliseconds=timeline.every))
        text = "Every " + (words.removeprefix("1 ") if words.count(" ") == 1 else words)
    elif timeline.at is not None:
        text = f"Once, at {format_time(from_ms(timeline.at))}"
    else:
        text = "Never"
    for word, bound in (("from", timeline.start), ("until", timeline.end)):
        if bound is not None:
            text += f", {word} {format_time(from_ms(bound))}"
    if timeline.days_off:
        text += _days_off_in_words(timeline)
    return text + _short_months(timeline)


def _days_off_in_words(timeline: Timeline) -> str:
    days = listed(
        f"{DAY_NAMES[WEEKDAYS.index(each)]}s"
        if each in WEEKDAYS
        else f"{each} holidays"
        if is_place(each)
        else each
        for each in timeline.days_off
    )
    if timeline.on_day_off == "skip":
        zone_unsaid = timeline.every or any(map(own_zone, timeline.calendar or ()))
        text = f", except on {days}" + f" ({timeline.tz})" * bool(zone_unsaid)
    else:
        text = f", moved from {days} to the {timeline.on_day_off} working day"
    places = list(filter(is_place, timeline.days_off))
    if places and {"sat", "sun"} & {*timeline.days_off} and all(map(has_working_weekends, places)):
        text += ". An official working day counts as one, even at a weekend"
    for place in places:
        if (year := last_year(place)) < _FAR_OFF:
            text += f". No {place} holidays are known after {year}"
    return text


def _short_months(timeline: Timeline) -> str:
    """For a monthly timing whose day some months lack."""
    days: Sequence[int] = ()
    months: Sequence[int] = range(1, 13)
    if timeline.cron is not None:
        *_, day, month, weekday = six_fields(timeline.cron)
        if weekday in UNRESTRICTED and not expand(DAY, day).relative:
            days, months = expand(DAY, day).values, expand(MONTH, month).values
    elif timeline.rrule is not None:
        found = recurrence(timeline.rrule, timeline.start, timeline.tz).days
        days, months = () if found.weekdays else found.month_days or (), found.months or months
    elif timeline.calendar and (
        written := re.fullmatch(r"\*-\*-(29|30|31)( [^|]*)?", "|".join(timeline.calendar))
    ):
        days = [int(written[1])]
    first = min(days, default=0)
    if len(months) < 2 or all(first <= _SHORTEST_MONTH[month - 1] for month in months):
        return ""
    rule = "BYMONTHDAY=-1" if first == 31 else f"BYMONTHDAY={first},-1;BYSETPOS=1"
    other = "L in a cron, or " * (first == 31) + f'rrule "FREQ=MONTHLY;{rule}"'
    return f". Months with fewer than {first} days are left out; to run on their last day, use {other}"


@lru_cache(maxsize=4096)
def _cron_in_words(expression: str) -> str:
    from cronsim.explain import explain

    fields = ["*" if text in UNRESTRICTED else text for text in six_fields(expression.lower())]
    fields[4:] = _numbered(MONTH, fields[4]), _numbered(WEEKDAY, fields[5])
    if _cronsim_reads_otherwise(fields):
        return f'Cron "{expression}"'
    # cronsim writes "21th".
    return _ODD_ORDINAL.sub(
        lambda m: m[1] + ("st", "nd", "rd")[int(m[1]) % 10 - 1], explain(" ".join(fields))
    )


def _numbered(field: Field, text: str) -> str:
    pattern = r"[a-z]+day|[a-z]{3}" if field is WEEKDAY else r"[a-z]+"
    return re.sub(pattern, lambda name: str(number(field, name[0])), text)


def _cronsim_reads_otherwise(fields: list[str]) -> bool:
    day, weekday = fields[3], fields[5]
    # It ANDs the two day fields if one starts with a star, and drops one that covers every day.
    if "*" not in (day, weekday):
        for field, text in ((DAY, day), (WEEKDAY, weekday)):
            if text.startswith("*") or len(expand(field, text).values) == field.size:
                return True
    # It carries 1/2 on to Sunday, where croniter stops at Saturday.
    if _OPEN_STEP.search(weekday):
        return True
    # It knows no range that wraps round, though "Friday through Monday" still reads true.
    return any(
        int(first) > int(last) and (stepped or column != 5)
        for column, text in enumerate(fields)
        for first, last, stepped in _RANGE.findall(text)
    )
