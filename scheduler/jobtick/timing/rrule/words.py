"""A recurrence rule in plain English."""

from collections.abc import Iterable

from jobtick.timing.days_off import DAY_NAMES
from jobtick.timing.rrule.recurrence import Recurrence
from jobtick.timing.wallclock import DAY, date_of

MONTH_NAMES = "January February March April May June July August September October November December".split()  # noqa: SIM905
_UNITS = {"YEARLY": "year", "MONTHLY": "month", "WEEKLY": "week", "DAILY": "day", "HOURLY": "hour"}


def rule_in_words(found: Recurrence) -> str:
    """Such as `Every 2 weeks on Friday at 09:00`."""
    rule, days, unit = found.rule, found.days, _UNITS[found.rule.freq]
    text = f"Every {unit}" if rule.interval == 1 else f"Every {rule.interval:,} {unit}s"
    if days.months and len(days.months) < len(MONTH_NAMES):
        text += f" in {listed(MONTH_NAMES[month - 1] for month in days.months)}"
    if days.weeks:
        text += f" in the {listed(map(ordinal, days.weeks))} week"
    if days.month_days:
        text += f" on the {listed(map(ordinal, days.month_days))} day" + " of the month" * (unit != "month")
    if days.year_days:
        text += f" on the {listed(map(ordinal, days.year_days))} day of the year"
    if days.weekdays:
        names = [f"the {ordinal(nth)} " * bool(nth) + DAY_NAMES[day] for nth, day in days.weekdays]
        text += (
            f" if it is a {listed(names, 'or')}".replace(" a the ", " the ")
            if days.month_days or days.year_days
            else f" on {listed(names)}"
        )
    text += _times(found)
    if (positions := rule.numbers.get("BYSETPOS")) and unit not in ("day", "hour"):
        text += f", only the {listed(map(ordinal, positions))} of those in each {unit}"
    if "COUNT" in rule.numbers:
        count = rule.numbers["COUNT"][0]
        text += ", once" if count == 1 else f", {count:,} times"
    if rule.start:
        text += (
            f", from {_moment(found.start, len(found.times) == 1 and found.times[0] == found.start % DAY)}"
        )
    if rule.until:
        text += f", until {_moment(found.until, rule.until.whole_day)}"
    left_out = dict.fromkeys(found.excluded, False) | {day * DAY: True for day in found.excluded_days}
    if left_out:
        text += f", but not on {listed(_moment(*each) for each in sorted(left_out.items()))}"
    if added := [each for each in found.added if found.search(each) == each]:
        text += f", and also on {listed(map(_moment, added))}"
    return text


def _moment(wall: int, whole_day: bool = False) -> str:
    return str(date_of(wall // DAY)) + f" at {_clock(wall % DAY)}" * (not whole_day)


def _clock(time: int) -> str:
    return f"{time // 3600:02}:{time // 60 % 60:02}" + f":{time % 60:02}" * bool(time % 60)


def _times(found: Recurrence) -> str:
    if found.rule.freq != "HOURLY":
        return f" at {listed(map(_clock, found.times))}"
    hours = f" in hour {listed(map(str, found.hours), 'or')}" * (len(found.hours) < 24)
    return f" at {listed(_clock(time)[2:] for time in found.times)}{hours}"


def ordinal(number: int) -> str:
    """A negative one counts from the end."""
    if number < 0:
        return "last" if number == -1 else f"{ordinal(-number)} last"
    return f"{number}{'th' if 10 < number % 100 < 14 else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"


def listed(words: Iterable[str], joint: str = "and") -> str:
    *others, last = each = list(words)
    if len(each) > 12:
        others, last = each[:10], f"{len(each) - 10:,} more"
    return f"{', '.join(others)} {joint} {last}" if others else last
