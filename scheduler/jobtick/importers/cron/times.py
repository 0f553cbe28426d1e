"""The five time fields as other crons read them, in our terms."""

import re
from collections.abc import Iterator

from jobtick.errors import ScheduleError, shown
from jobtick.importers.entry import Draft
from jobtick.timing.cron.expression import check_cron
from jobtick.timing.cron.fields import DAY, HOUR, MINUTE, MONTH, UNRESTRICTED, WEEKDAY, Field, expand, number

FIELDS = (MINUTE, HOUR, DAY, MONTH, WEEKDAY)

_WEEKDAYS = ("Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat")
_STEP = re.compile(r"(?<=/)[0-9]{1,9}\b")
_RANDOM = re.compile(r"([0-9]{0,2})~([0-9]{0,2})")
_RANGE = re.compile(r"(\w+)-(\w+)")
# The last or the nth day, a question mark, and a step with no range.
_ONLY_OURS = re.compile(r"(?<!ju)(?<!apri)l(?![a-z])|[#?]|(?:^|,)\w+/", re.IGNORECASE)


def carry_cron_times(draft: Draft, texts: list[str]) -> None:
    """Set the timing from the fields of a crontab line, or from its nickname."""
    if len(texts) == 1:
        draft.fields["cron"] = check_cron(texts[0]).lower()
        return
    texts = [_settle(draft, field, text) for field, text in zip(FIELDS, texts, strict=True)]
    texts = within_steps(draft, texts)
    expression = check_cron(" ".join(texts))
    draft.warn(*doubts(texts))
    days, weekdays = texts[2], texts[4]
    if UNRESTRICTED.isdisjoint((days, weekdays)) and "*" in (days[0], weekdays[0]):
        draft.fields["calendar"] = _as_calendar(texts)
        draft.warn(
            "A day field starts with *, so cron needs both the date and the weekday to match. "
            "Our cron takes either, so this is carried as a calendar. BusyBox's crond also takes either: "
            f'if the line is from there, write cron = "{expression}".'
        )
    else:
        draft.fields["cron"] = expression


def doubts(texts: list[str]) -> Iterator[str]:
    """A warning for each valid field that cron may not read as we do."""
    for field, text in zip(FIELDS, texts, strict=False):
        if _ONLY_OURS.search(text):
            yield f"The {field.name} {shown(text)} is valid here, but cron may have rejected or misread it."
        elif any(number(field, first) > number(field, last) for first, last in _RANGE.findall(text)):
            yield f"The {field.name} range {shown(text)} wraps round here, which cron may not have done."


def within_steps(draft: Draft, texts: list[str]) -> list[str]:
    """Cut each step down to its field's size. In other crons a larger one matches the first value only."""
    result = []
    for field, text in zip(FIELDS, texts, strict=True):
        steps = [int(step) for step in _STEP.findall(text)]
        if any(step > field.size for step in steps):
            draft.warn(
                f"The {field.name} step in {shown(text)} is larger than the field, so it matches once."
            )
        elif field in (MINUTE, HOUR) and text[0] == "*" and any(step and field.size % step for step in steps):
            values = ", ".join(map(str, expand(field, text).values))
            draft.warn(f"{shown(text)} is not an interval: it means {field.name}s {values}. See every.")
        result.append(_cut_steps(text, field.size))
    return result


def _cut_steps(text: str, most: int) -> str:
    return _STEP.sub(lambda step: str(most) if int(step[0]) > most else step[0], text)


def _settle(draft: Draft, field: Field, text: str) -> str:
    """Replace cronie's random choice, `0~20`, with a fixed one."""
    choice = _RANDOM.fullmatch(text)
    if not choice:
        return text
    low, high = int(choice[1] or field.low), int(choice[2] or field.high)
    if not field.low <= low <= high <= field.high + (field is WEEKDAY):
        raise ScheduleError(f"Invalid value for {field.name}: {text} (allowed: {field.allowed}, low~high)")
    if field is MINUTE:
        draft.fields["jitter"] = f"{high - low}m"
        draft.warn(f"The random minute {text} became minute {low} with jitter.")
    else:
        draft.warn(f"The random {field.name} {text} became {low}.")
    return str(low)


def _as_calendar(texts: list[str]) -> str:
    expansions = [expand(field, text) for field, text in zip(FIELDS, texts, strict=True)]
    if any(expansion.relative for expansion in expansions):
        raise ScheduleError("L and # cannot be joined with a day field that starts with *. Write a calendar.")
    minutes, hours, days, months, _ = (
        "*" if text == "*" else ",".join(f"{value:02}" for value in expansion.values)
        for text, expansion in zip(texts, expansions, strict=True)
    )
    weekdays = ",".join(_WEEKDAYS[value] for value in expansions[4].values)
    return f"{weekdays} *-{months}-{days} {hours}:{minutes}"
