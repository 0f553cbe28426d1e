"""The templates' filters for times, messages and values."""

import json
import re
import shlex
from datetime import datetime
from typing import Any

from markupsafe import Markup, escape

from jobtick.errors import shown
from jobtick.model.run import RunState
from jobtick.model.steps import Standing
from jobtick.reports import wording
from jobtick.reports.json_views import AttemptJson, ProgressJson
from jobtick.web.reports.run_reports import RunReport

_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")
_TIME = re.compile(r"(?<= )\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d{3})?Z", re.ASCII)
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


def grouped(number: int) -> str:
    return f"{number:,}"


def unnamed(message: str, id: str | None) -> str:
    """A problem's message for a place where the schedule's id and the kind of problem already stand."""
    if id is None or not message.startswith(shown(id)):
        return message
    rest = message.removeprefix(shown(id)).lstrip().removeprefix("is overdue: ")
    return rest[:1].upper() + rest[1:]


def prose(message: str) -> Markup:
    """A message with its `commands` set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(message))))


def with_times(message: Markup) -> Markup:
    """The script rewrites each in the viewer's zone, as it does those of the `moment` macro."""
    return Markup(_TIME.sub(r'<time data-at="\g<0>" data-style="short">\g<0></time>', str(escape(message))))


def with_link(message: str, name: str | None, address: str) -> Markup:
    """A message in which a name, if it has one, is a link."""
    before, found, after = message.partition(name) if name else (message, "", "")
    return (
        Markup('{}<a href="{}">{}</a>{}').format(before, address, found, after) if found else escape(message)
    )


def attempt_state(attempt: AttemptJson, run: RunReport) -> RunState:
    """An attempt that was stopped has an error too, but it has not failed."""
    if not attempt["finished_at"]:
        return RunState.RUNNING
    if attempt["suspended"] or waited(attempt):
        return RunState.WAITING
    if attempt is run["attempts"][-1] and run["state"] in (RunState.CANCELLED, RunState.SKIPPED):
        stopped = (attempt["error"] or "Stopped").startswith("Stopped")
        return run["state"] if stopped else RunState.FAILED
    if not attempt["error"]:
        return RunState.SUCCEEDED
    return (
        RunState.CANCELLED
        if attempt["error"].startswith(("Stopped:", "Stopped because"))
        else RunState.FAILED
    )


def waited(attempt: AttemptJson) -> bool:
    """Whether it ended by `RetryAfter`, at no cost in attempts."""
    error = attempt["error"] or ""
    return error.startswith("It asked to be run again") and not error.endswith("counts as a failure.")


def plain(output: str) -> str:
    """Output without the codes that colour a terminal."""
    return _TERMINAL_CODES.sub("", output)


def arguments(args: list[Any], kwargs: dict[str, Any]) -> str:
    return wording.arguments(args, kwargs)


def progress(report: ProgressJson) -> str:
    return wording.progress(**report)


def children(counts: dict[Standing, int]) -> str:
    return wording.children(counts)


def field(value: Any, name: str) -> str:
    if name == "env" and isinstance(value, dict):  # the audit cuts a long one to text
        text = "\n".join(f"{variable}={masked}" for variable, masked in value.items())
    elif name in ("tags", "follows", "days_off") and isinstance(value, list):
        text = ", ".join(value)
    elif name == "command" and isinstance(value, list):
        text = shlex.join(value)
    else:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if len(text) > _LONGEST_VALUE:
        return f"{text[:_LONGEST_VALUE]} [... {len(text) - _LONGEST_VALUE:,} more characters]"
    return text
