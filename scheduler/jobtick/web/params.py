"""Reads and checks a request's parameters.

An id travels in the query, never in the path: browsers and proxies rewrite paths that hold `..`, `//` or `%2F`.
"""

import re
from typing import get_args

from flask import request

from jobtick.client.admin import (
    WAITS,
    AdminClient,
    AuditFilter,
    Filter,
    LimitKind,
    OverrideRequest,
    View,
)
from jobtick.client.listing import Paging
from jobtick.errors import Fault, ScheduleError, faults_of, shown, suggestion
from jobtick.model.alert_kinds import AlertKind
from jobtick.model.moments import Moment, read_moment
from jobtick.model.run import RunState
from jobtick.model.schedule import FIELDS
from jobtick.model.search import ANYWHERE, read_conditions
from jobtick.model.values import MAX_NAME, check_choice, check_name, check_tag, check_text, invalid
from jobtick.timing.instants import HORIZON_MS, parse_time, to_ms
from jobtick.web.reports.activity import Query
from jobtick.web.reports.failure_groups import Batch
from jobtick.web.typed_times import in_zone

VIEWS: tuple[View, ...] = get_args(View)
_BESIDE_FIELDS = ("id", "until", "reason", "version", "zone", "dry_run", "previewed", "save")


def _body() -> dict[str, object]:
    try:
        body = request.get_json(silent=True) if request.method == "POST" else None
    except RecursionError:
        body = None
    return body if isinstance(body, dict) else {}


def _given(name: str) -> object:
    return request.values.get(name, _body().get(name))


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
    if not (text.isascii() and text.isdecimal() and len(text) < 16 and 1 <= int(text) <= most):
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


def time(name: str) -> str | None:
    """A duration as it was typed, or a time. With `zone`, which a page's script adds, a time is read in that."""
    given, tz = (text(name) or "").strip(), text("zone")
    return in_zone(given, name, tz) if given else None


def _moment(name: str) -> Moment | None:
    return read_moment(given, name) if (given := time(name)) else None


def _cursor(pattern: str) -> re.Match[str] | None:
    given = text("cursor")
    found = re.fullmatch(pattern, given or "", re.ASCII)
    if given and not found:
        raise invalid("cursor", given, "give the one that the last answer had")
    return found


def known_tag(jobs: AdminClient) -> str | None:
    """As it is spelled where it is used."""
    if (given := tag()) is None:
        return None
    if not (found := jobs.tags(10, like=given)):
        near = suggestion(given, jobs.tags(1000))
        raise ScheduleError(Fault(f"No schedule has the tag {shown(given)}.{near}", "tag"))
    return given if given in found else found[0]


def _known_name(jobs: AdminClient) -> str | None:
    if not (given := text("id") or "").strip():
        return None
    if given != given.strip() and jobs.runs(given, limit=1):
        return given
    jobs.require_runs(given.strip(), 1)
    return given.strip()


def _where() -> dict[str, str] | None:
    given = (text("where") or "").strip()
    return (read_conditions([given]) if "=" in given else {ANYWHERE: given}) if given else None


def run_query(jobs: AdminClient, tag: str | None) -> Query:
    wanted = Filter(_known_name(jobs), tag, run_state(), _where())
    cursor = _cursor(r"(\d{1,14})\.([\w-]+)")
    before = (int(cursor[1]), cursor[2]) if cursor else None
    return Query(wanted, _moment("since"), _moment("until"), before, text("worker"))


def audit_filter() -> AuditFilter:
    return AuditFilter.checked(text("id"), text("actor"), text("action"))


def wait() -> str | None:
    given = text("for")
    return given and check_choice(given, "for", ("worker", *WAITS))


def version() -> int | None:
    return number("version", HORIZON_MS)


def override(id: str) -> OverrideRequest:
    """A parameter that it does not know is refused, so that nobody takes it for applied."""
    names = [name for name in (*request.values, *_body()) if name not in _BESIDE_FIELDS]
    fields = {name: _field(name) for name in names}
    return OverrideRequest(
        id, fields, time("until"), text("reason"), version(), whole="previewed" in request.form
    )


def _field(name: str) -> object:
    given = _given(name)
    if not isinstance(given, str):
        return given
    if not (given := given.strip()):
        return None
    if name == "days_off":
        return [] if given.lower() == "none" else [each.strip() for each in given.split(",")]
    if name == "at" and text("zone"):
        return time(name)
    is_number = name in FIELDS and FIELDS[name].kind.metavar == "N" and given.isascii() and given.isdecimal()
    return int(given) if is_number and len(given) < 20 else given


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


def minute() -> tuple[str | None, str | None, str | None]:
    """A time or a timing or both, and any cursor."""
    at, cursor = text("at"), _cursor(r"\d{1,19}")
    if at is None and text("timing") is None:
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


def faults(error: ScheduleError) -> dict[str, str]:
    """The messages by field, for a form. One that is of no field in the form is under the empty name."""
    found: dict[str, str] = {}
    for fault in faults_of(error):
        name = fault.field if fault.field and fault.field in request.values and fault.field != "zone" else ""
        found[name] = f"{found.get(name, '')} {fault}".strip()
    return found
