"""How the pages write times, lengths of time and values."""

import json
import re
import shlex
from datetime import datetime
from typing import Any

from markupsafe import Markup, escape

from jobtick.errors import shown

_UNITS = ((86400, "d"), (3600, "h"), (60, "min"), (1, "s"))
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")
_LONGEST_VALUE = 4000


def span(seconds: float) -> str:
    """Such as `40 ms`, `2.5 s` or `3 h 20 min`."""
    seconds = max(seconds, 0)
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 10:
        return f"{seconds:.2g} s"
    return _whole_units(int(seconds), 2)


def relative(time: str, now: str) -> str:
    """Such as `in 5 min` or `2 h 10 min ago`. `now` is Redis's time, so the viewer's clock plays no part."""
    seconds = seconds_between(now, time)
    if abs(seconds) < 1:
        return "now"
    words = _whole_units(int(abs(seconds)), 2 if 3600 <= abs(seconds) < 7 * 86400 else 1)
    return f"in {words}" if seconds > 0 else f"{words} ago"


def seconds_between(first: str, last: str) -> float:
    return (datetime.fromisoformat(last) - datetime.fromisoformat(first)).total_seconds()


def clock(time: str, pattern: str = "%a %d %b %Y, %H:%M:%S") -> str:
    """A time as the clocks at its own offset show it."""
    return datetime.fromisoformat(time).strftime(pattern)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def unnamed(message: str, id: str | None) -> str:
    """A problem's message for a place where the schedule's id and the kind of problem already stand."""
    if id is None or not message.startswith(shown(id)):
        return message
    rest = message.removeprefix(shown(id)).lstrip().removeprefix("is overdue: ")
    return rest[:1].upper() + rest[1:]


def prose(message: str) -> Markup:
    """A message with its `commands` set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(message))))


def plain(output: str) -> str:
    """Output without the codes that colour a terminal."""
    return _TERMINAL_CODES.sub("", output)


def field(value: Any, name: str) -> str:
    if name == "env":
        text = "\n".join(f"{variable}={masked}" for variable, masked in value.items())
    elif name == "command" and isinstance(value, list):
        text = shlex.join(value)
    else:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if len(text) > _LONGEST_VALUE:
        return f"{text[:_LONGEST_VALUE]} [... {len(text) - _LONGEST_VALUE:,} more characters]"
    return text


def _whole_units(seconds: int, most: int) -> str:
    first = next(place for place, (size, _) in enumerate(_UNITS) if seconds >= size)
    words = []
    for size, unit in _UNITS[first : first + most]:
        number, seconds = divmod(seconds, size)
        if number:
            words.append(f"{number:,} {unit}")
    return " ".join(words)
