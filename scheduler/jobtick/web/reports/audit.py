"""The report on who did what, a page at a time."""

from typing import Any, TypedDict

from jobtick.client.admin import AdminClient, AuditFilter
from jobtick.reports.json_views import audit_json
from jobtick.timing.instants import format_time, from_ms
from jobtick.web.reports.waits import time_of


class AuditList(TypedDict):
    now: str
    entries: list[
        dict[str, Any]
    ]  # newest first. Each is an `AuditEntry`, and `at_least` if its count may be higher
    cursor: str | None  # to ask for older ones with
    whole_since: str | None  # if older ones have been dropped


def audit_list(
    jobs: AdminClient, wanted: AuditFilter, most: int, cursor: tuple[int, int] | None
) -> AuditList:
    found = jobs.page_of_audit(wanted, most, cursor)
    return {
        "now": format_time(from_ms(found.now)),
        "entries": [{**audit_json(entry), "at_least": at_least} for entry, at_least in found.entries],
        "cursor": "{}.{}".format(*found.rest) if found.rest else None,
        "whole_since": time_of(found.whole_since),
    }
