"""The templates' filters for times, messages and values."""

import json
import re
import shlex
from datetime import datetime
from typing import Any

from markupsafe import Markup, escape

from jobtick.errors import shown
from jobtick.formats import wording
from jobtick.formats.json_views import ProgressJson

_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")
_LONGEST_VALUE = 4000


def span(seconds: float) -> str:
    return wording.span(max(seconds, 0), wording.PAGE)


def relative(time: str, now: str) -> str:
    """`now` is Redis's time, so the viewer's clock plays no part."""
    return wording.relative(seconds_between(now, time), wording.PAGE)


def seconds_between(first: str, last: str) -> float:
    return (datetime.fromisoformat(last) - datetime.fromisoformat(first)).total_seconds()


def clock(time: str, pattern: str = "%a %d %b %Y, %H:%M:%S") -> str:
    """A time as the clocks at its own offset show it."""
    return datetime.fromisoformat(time).strftime(pattern)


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


def arguments(args: list[Any], kwargs: dict[str, Any]) -> str:
    return wording.arguments(args, kwargs)


def progress(report: ProgressJson) -> str:
    return wording.progress(**report)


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
