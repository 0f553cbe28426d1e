"""Reads and checks a request's parameters.

An id travels in the query, never in the path: browsers and proxies rewrite paths that hold `..`, `//` or `%2F`.
"""

import re
from typing import get_args

from flask import request

from jobtick.client.admin import Filter, LimitKind, View
from jobtick.client.listing import Paging
from jobtick.errors import ScheduleError
from jobtick.model.alert_kinds import AlertKind
from jobtick.model.moments import Moment, read_moment
from jobtick.model.run import RunState
from jobtick.model.values import MAX_NAME, check_choice, check_name, check_tag, check_text, invalid
from jobtick.timing.instants import HORIZON_MS, parse_time, to_ms
from jobtick.web.reports.activity import Query
from jobtick.web.reports.failure_groups import Batch

VIEWS: tuple[View, ...] = get_args(View)


def _given(name: str) -> object:
    try:
        body = request.get_json(silent=True) if request.method == "POST" else None
    except RecursionError:
        body = None
    return request.values.get(name, body.get(name) if isinstance(body, dict) else None)


def text(name: str) -> str | None:
    """`None` if it is absent or empty, as a form's unfilled field is."""
    given = _given(name)
    return None if given in (None, "") else check_text(given, name, 1000)


def id() -> str:
    given = _given("id")
    if given is None:
        raise ScheduleError("No id given. Add ?id=ID to the address, with the id percent-encoded.")
    return check_name(given, "id")


def number(name: str, most: int) -> int | None:
    given = _given(name)
    if not (text := "" if given is None else str(given)):
        return None
    if not (text.isascii() and text.isdecimal() and len(text) < 12 and 1 <= int(text) <= most):
        raise invalid(name, text, f"use a whole number from 1 to {most:,}")
    return int(text)


def switch(name: str) -> bool:
    given = _given(name)
    return given is not None and check_choice(str(given).lower(), name, ("true", "false")) == "true"


def paging(size: int = 50) -> Paging:
    return Paging(number("page", 10**8) or 1, number("per_page", 200) or size)


def tag() -> str | None:
    given = (text("tag") or "").strip()
    return check_tag(given) if given else None


def view() -> View:
    text = request.args.get("state") or "all"
    if text not in VIEWS:
        raise invalid("state", text, f"use one of {', '.join(VIEWS)}")
    return text


def run_state() -> RunState | None:
    text = request.args.get("state")
    return RunState(check_choice(text, "state", tuple(RunState))) if text else None


def _moment(name: str) -> Moment | None:
    given = (text(name) or "").strip()
    return read_moment(given, name) if given else None


def _cursor(pattern: str) -> re.Match[str] | None:
    given = text("cursor")
    found = re.fullmatch(pattern, given or "", re.ASCII)
    if given and not found:
        raise invalid("cursor", given, "give the one that the last answer had")
    return found


def run_query() -> Query:
    wanted, cursor = Filter(text("id"), tag(), run_state()), _cursor(r"(\d{1,14})\.([\w-]+)")
    return Query(wanted, _moment("since"), _moment("until"), (int(cursor[1]), cursor[2]) if cursor else None)


def audit_cursor() -> tuple[int, int] | None:
    cursor = _cursor(r"(\d{1,14})\.(\d{1,14})")
    return (int(cursor[1]), int(cursor[2])) if cursor else None


def batch(task: str) -> Batch:
    time = text("failed_by")
    failed_by = min(to_ms(parse_time(time, "failed_by")), HORIZON_MS) if time else None
    return Batch(task, number("batch", 10**6) or 1, failed_by)


def group() -> str | None:
    """An empty one is refused, or an action that was meant for one group would take them all."""
    given = _given("group")
    if given is not None and not (isinstance(given, str) and re.fullmatch("[0-9a-f]{12}", given)):
        raise invalid("group", given, "give the id of one of the groups in /api/failures")
    return given


def wait_queue() -> tuple[LimitKind, str]:
    kinds: tuple[LimitKind, ...] = get_args(LimitKind)
    named = [(kind, check_name(name, kind)) for kind in kinds if (name := text(kind))]
    if len(named) != 1:
        raise ScheduleError(
            "Name one lock, rate or queue. Add ?lock=NAME, ?rate=KEY or ?queue=NAME to the address."
        )
    return named[0]


def minute() -> tuple[str, str | None, str | None]:
    """A time, and any timing and cursor."""
    at, cursor = text("at"), _cursor(r"\d{1,19}")
    if at is None:
        raise ScheduleError("No minute given. Add ?at=TIME to the address, such as at=2027-01-04T09:00Z.")
    return at, text("timing"), cursor[0] if cursor else None


def problem_kind() -> str | None:
    kind = text("kind")
    return kind and check_choice(kind, "kind", tuple(AlertKind))


def search() -> str:
    text = request.args.get("q", "").strip()
    if len(text) > MAX_NAME:
        raise invalid("q", text, f"no id is longer than {MAX_NAME} characters")
    return text
