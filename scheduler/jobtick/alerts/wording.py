"""What alerts say. All that a job has written is masked here."""

import re
from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import quote, urlencode, urlsplit

from jobtick.alerts.alert import Alert
from jobtick.errors import shown
from jobtick.model.alert_kinds import KINDS
from jobtick.monitoring.health import tell
from jobtick.reports import wording
from jobtick.reports.masked import masked
from jobtick.runtime.masking import known
from jobtick.store.monitoring.alerts import Subject
from jobtick.store.records import Incident
from jobtick.store.upkeep.processes import host_and_pid
from jobtick.timing.instants import format_time, from_ms

MOST_NAMED = 20
# An incident keeps the last 2,000 bytes of output, less any part of a character.
_FULL_TAIL = 2000 - 3
_LONGEST_DROPPED = 200
_FIRST_WORD = re.compile(rf"\A\S{{0,{_LONGEST_DROPPED}}}")


def _time(ms: int) -> str:
    return format_time(from_ms(ms))


def firing(subject: Subject, incident: Incident, envs: list[dict[str, str]], times: int = 1) -> Alert:
    """`envs` are those of its schedule and its run."""
    incident = replace(incident, log_tail=incident.log_tail and _without_cut_start(incident.log_tail))
    incident = masked(incident, secrets=(each for env in envs for each in known.in_variables(env)))
    message = tell(incident)
    if times > 1:
        message += f" It began and ended {times:,} times since the last look."
    if incident.log_tail:
        message += f"\n\n{incident.log_tail.rstrip()}"
    return Alert(
        kind=incident.kind,
        state="firing",
        schedule=incident.schedule,
        message=message,
        at=_time(incident.since),
        incident=incident.id,
        run=incident.run,
        error=incident.error,
        exit_code=incident.exit_code,
        log_tail=incident.log_tail or None,
        tags=list(subject.tags),
        group=subject.group,
        queue=incident.queue,
        host=incident.worker and host_and_pid(incident.worker)[0],
    )


def _without_cut_start(tail: str) -> str:
    """The rest of a cut line may be a secret without its label. Of a long line, only the first word goes."""
    if len(tail.encode(errors="replace")) < _FULL_TAIL:
        return tail
    first, _, rest = tail.partition("\n")
    return rest if len(first) <= _LONGEST_DROPPED and rest.strip() else _FIRST_WORD.sub("", tail)


def storm(first: Alert, members: Sequence[Subject]) -> Alert:
    """One alert for many incidents. It has the tags, group and queue that all of them share."""
    names = _names(members)
    return Alert(
        kind=first.kind,
        state="firing",
        schedule=None,
        message=f"{_incidents(len(members), first)} began{_among(names)}. The first: {first.message}",
        at=first.at,
        incident=first.incident,
        count=len(members),
        schedules=names,
        tags=[tag for tag in first.tags if all(tag in each.tags for each in members)],
        group=first.group if all(each.group == first.group for each in members) else None,
        queue=first.queue if all(each.open_incident.queue == first.queue for each in members) else None,
    )


def _names(members: Sequence[Subject]) -> list[str]:
    names = (each.incident.schedule for each in members if each.incident)
    return list(dict.fromkeys(filter(None, names)))[:MOST_NAMED]


def _incidents(count: int, like: Alert) -> str:
    return f'{count:,} incidents of the kind "{like.kind}"'


def _among(names: Sequence[str]) -> str:
    return f", among them {', '.join(map(shown, names[:5]))}" if names else ""


def in_brief(alert: Alert) -> Alert:
    """What is kept of an alert for as long as it is firing."""
    message = "" if alert.schedule or alert.count > 1 else alert.message
    return replace(alert, message=message, error=None, exit_code=None, log_tail=None)


def reminder(sent: Alert, fresh: Alert, opened: int, now: int) -> Alert:
    age = wording.span((now - opened) / 1000, wording.TERMINAL)
    message = f"Still wrong after {age}: {fresh.message}"
    return replace(fresh, incident=sent.incident, message=message, at=_time(now), reminder=True)


def storm_reminder(sent: Alert, total: int, left: int, some: Sequence[Subject], now: int) -> Alert:
    names = _names(some)
    message = (
        f"{left:,} of {_incidents(total, sent)} {'is' if left == 1 else 'are'} still open{_among(names)}."
    )
    return replace(sent, message=message, at=_time(now), count=left, schedules=names, reminder=True)


def resolved(sent: Alert, total: int, at: int) -> Alert:
    if total > 1:
        message = f"{_incidents(total, sent)} ended."
    elif sent.schedule is not None:
        kind = KINDS.get(sent.kind)
        message = f"{shown(sent.schedule)} {(kind and kind.recovery) or 'has recovered'}."
    else:
        message = f"This is over: {sent.message}"
    return replace(
        in_brief(sent), state="resolved", message=message, at=_time(at), count=total, reminder=False
    )


def linked(alert: Alert, dashboard: str | None) -> Alert:
    """With the address of its schedule's page. That outlasts the run's page, and leads to it."""
    if not dashboard:
        return alert
    parts = urlsplit(dashboard)
    page, query = (
        ("schedule", urlencode({"id": alert.schedule}, quote_via=quote)) if alert.schedule else ("", "")
    )
    # A login in the address would go out with every alert.
    place = parts._replace(netloc=parts.netloc.rpartition("@")[2], path=f"{parts.path.rstrip('/')}/{page}")
    return replace(alert, link=place._replace(query=query, fragment="").geturl())
