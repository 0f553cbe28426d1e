"""The report on a task's unresolved failures, grouped by their errors."""

import re
from collections import defaultdict
from functools import cache
from hashlib import sha256
from typing import NamedTuple, TypedDict

from jobtick.client.admin import AdminClient, Failure, Failures
from jobtick.client.listing import Paging
from jobtick.errors import NotFoundError, shown
from jobtick.model.stored import StoredTask
from jobtick.runtime.masking import Masker
from jobtick.timing.instants import format_time, from_ms
from jobtick.web.reports.run_reports import RunReport, run_reports

BATCH = 1000
EXAMPLES = 3
_COMPARED = 300

# What tells one run's error from the next without being its cause.
_PARTICULARS = re.compile(
    r"""(?P<code>  # but a status is a cause
        (?i:\b(?:answered|code|errno|error|http|returned|signal|status))\W{1,3}\d{1,3}\b | \b[45]\d\d(?=\ [A-Z])
    )
    | (?<!\w)'[^']*' | "[^"]*"                  # quoted text
    | [\w.+-]+@[\w.-]+                          # a mail address
    | \b[0-9a-f]{8}(?:-[0-9a-f]{4}){4}\w*       # a UUID
    | \b[0-9a-f]*\d(?:[\w.:-]*\w)?              # a number, a time or a digest
    | (?<=_)[A-Za-z]*\d\w*                      # the end of an id such as cus_N4f2
    """,
    re.VERBOSE,
)


class Batch(NamedTuple):
    """Up to `BATCH` failures in a row, counted back from a time so that new ones do not shift them."""

    task: str
    number: int = 1
    failed_by: int | None = None


class Group(TypedDict):
    id: str
    error: str  # with an ellipsis for whatever differs among its runs
    count: int
    retrying: int  # how many of those have been retried, and have yet to end
    first: str
    last: str
    runs: list[RunReport]  # newest first


class FailureList(TypedDict):
    now: str
    task: str
    total: int  # that are on record and had failed by `failed_by`
    dropped: int  # that are still a problem and no longer on record
    failed_by: str
    batch: int
    batches: int
    grouped: int  # how many this batch has
    group_count: int
    page: int
    more: bool  # groups, or with `group` its runs
    groups: list[Group]  # the largest first


def failure_list(jobs: AdminClient, batch: Batch, group: str | None, paging: Paging) -> FailureList:
    """A page of the groups with a few runs of each, or one group with a page of its runs."""
    task, found = _read(jobs, batch)
    groups, page = grouped(found.found), slice(paging.offset, paging.offset + paging.size)
    if group is None:
        chosen, more = {id: groups[id][:EXAMPLES] for id in list(groups)[page]}, len(groups) > page.stop
    else:
        members = groups.get(group, [])
        chosen, more = {group: members[page]} if members else {}, len(members) > page.stop
    runs = jobs.get_runs([each.id for members in chosen.values() for each in members])
    reports = {report["id"]: report for report in run_reports(jobs, runs)}
    return {
        "now": format_time(from_ms(jobs.server_time())),
        "task": batch.task,
        "total": found.total,
        "dropped": task.dropped,
        "failed_by": format_time(from_ms(found.failed_by)),
        "batch": batch.number,
        "batches": -(-found.total // BATCH),
        "grouped": len(found.found),
        "group_count": len(groups),
        "page": paging.page,
        "more": more,
        "groups": [
            group_of(id, groups[id], [reports[each.id] for each in members if each.id in reports])
            for id, members in chosen.items()
        ],
    }


def members_of(jobs: AdminClient, batch: Batch, group: str) -> list[str]:
    """The ids of a group's runs, oldest first."""
    _, found = _read(jobs, batch)
    return [each.id for each in reversed(grouped(found.found).get(group, []))]


def _read(jobs: AdminClient, batch: Batch) -> tuple[StoredTask, Failures]:
    task = jobs.get_task(batch.task)
    if task is None:
        raise NotFoundError(f"No run of a task {shown(batch.task)} has been enqueued.")
    return task, jobs.failures_of(batch.task, batch.failed_by, (batch.number - 1) * BATCH, BATCH)


def grouped(failures: list[Failure]) -> dict[str, list[Failure]]:
    """With their errors masked, before anything is made from them."""
    groups = defaultdict(list)

    @cache
    def sort(error: str) -> tuple[str, str]:
        masked = Masker().text(error)
        return masked, sha256(_pattern(masked).encode(errors="replace")).hexdigest()[:12]

    for each in failures:
        error, id = sort(each.error)
        groups[id].append(each._replace(error=error))
    return dict(sorted(groups.items(), key=lambda group: -len(group[1])))


def group_of(id: str, members: list[Failure], runs: list[RunReport]) -> Group:
    alike = all(each.error == members[0].error for each in members)
    return {
        "id": id,
        "error": members[0].error if alike else _pattern(members[0].error),
        "count": len(members),
        "retrying": sum(each.active for each in members),
        "first": format_time(from_ms(members[-1].at)),
        "last": format_time(from_ms(members[0].at)),
        "runs": runs,
    }


def _pattern(error: str) -> str:
    return _PARTICULARS.sub(_in_general, error[:_COMPARED]) + "…" * (len(error) > _COMPARED)


def _in_general(found: re.Match[str]) -> str:
    """A status stays, and so does a quoted word such as the name of a missing key."""
    text = found[0]
    if text[0] in "'\"":
        return text if re.fullmatch(r"[A-Za-z_ ]*", text[1:-1]) else f"{text[0]}…{text[0]}"
    return text if found["code"] else "…"
