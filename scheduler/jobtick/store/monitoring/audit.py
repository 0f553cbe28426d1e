"""The audit: what a change says of who made it, and reading that back."""

import getpass
import json
import os
import secrets
import socket
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple, NotRequired, TypedDict

from jobtick.errors import printable
from jobtick.model.field import Reader
from jobtick.model.on_call import AuditEntry
from jobtick.model.parameters import Parameters
from jobtick.model.schedule import FIELDS
from jobtick.model.values import MAX_NAME, check_choice, check_count, check_name, check_text
from jobtick.reports.masked import masked, secrets_of, without_types
from jobtick.runtime.masking import MASK, Masker
from jobtick.store import definitions
from jobtick.store.monitoring import secret_sources
from jobtick.store.scripts import Call, Operation, present
from jobtick.timing.instants import from_ms

MOST_LISTED = 1000
MOST_REASON = 500
# A page stops counting the schedules of one call after this many.
MOST_COUNTED = 5000
_NAMED = 20
_LONGEST_VALUE = 300

ACTIONS = (
    *(
        "created",
        "changed",
        "removed",
        "overridden",
        "reverted",
        "paused",
        "resumed",
        "silenced",
        "unsilenced",
    ),
    *("triggered", "backfilled", "cancelled", "retried", "dismissed"),
)

# The dashboard sets this for the length of a request.
ACTOR: ContextVar[str | None] = ContextVar("actor", default=None)

# The fields of a timing, whose values are checked to be expressions, times and the like.
_NEVER_SECRET = frozenset(name for name, field in FIELDS.items() if Reader.TICKERS in field.readers)


class By(TypedDict):
    """Goes with each request that changes something. Those that share one are one entry."""

    actor: str
    call: str
    reason: NotRequired[str]


def new_call(reason: str | None = None) -> By:
    actor = ACTOR.get() or os.environ.get("JOBS_ACTOR", "").strip() or _login()
    by = By(actor=printable(actor[:MAX_NAME]), call=secrets.token_hex(6))
    if reason is not None and check_text(reason, "reason", MOST_REASON).strip():
        by["reason"] = Masker().text(reason.strip())
    return by


@cache
def _login() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError, ImportError):  # a container's user often has no name
        user = str(os.getuid()) if hasattr(os, "getuid") else "unknown"
    return f"{user}@{socket.gethostname()}"


def tasks_to_look_up(id: str, old_definition: str, new_definition: str) -> set[str]:
    """Those whose parameters `differences` needs, which is none unless the positional arguments differ."""
    if '"args":' not in old_definition and '"args":' not in new_definition:
        return set()
    old, new = map(definitions.stored_fields, (old_definition, new_definition))
    return (
        {each.get("task", id) for each in (old, new) if each.get("args")}
        if _differ(old, new, "args")
        else set()
    )


def differences(
    id: str, old_definition: str, new_definition: str, parameters: Mapping[str, Parameters]
) -> dict[str, list[Any]]:
    """Masked here, so that a secret does not outlive its definition in Redis."""
    old, new = map(definitions.stored_fields, (old_definition, new_definition))
    names = [name for name in {**old, **new} if _differ(old, new, name)]
    before, after = ({name: each.get(name) for name in names} for each in (old, new))
    if not _NEVER_SECRET.issuperset(names):
        secrets = [secret for each in (old, new) for secret in secrets_of({"task": id, **each}, parameters)]
        before, after = masked([before, after], secrets=secrets)
    changes = {}
    for name in names:
        pair = before[name], after[name]
        if name == "env" and all(pair):
            pair = _changed(old[name], new[name]), _changed(new[name], old[name])
        changes[name] = [*map(_cut, pair)]
    return without_types(changes)


def as_diff(id: str, old_definition: str, new_definition: str, parameters: Mapping[str, Parameters]) -> str:
    """The differences for the audit. Arguments come with their task, whose parameters may be known only later."""
    changes = differences(id, old_definition, new_definition, parameters)
    if "args" in changes and (task := definitions.stored_fields(new_definition).get("task")):
        changes.setdefault("task", [task, task])
    return json.dumps(changes, separators=(",", ":"))


def _differ(old: Mapping[str, Any], new: Mapping[str, Any], name: str) -> bool:
    return bool(old.get(name) != new.get(name))


def _changed(env: Any, other: Any) -> dict[str, str]:
    return {name: MASK for name, value in env.items() if other.get(name) != value}


def _cut(value: Any) -> Any:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return value if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "..."


class Audit(NamedTuple):
    entries: list[AuditEntry]  # newest first
    whole_since: int | None  # if older entries have been dropped


@dataclass
class _Parts:
    header: dict[str, Any]
    count: int = 0
    actions: set[str] = field(default_factory=set)
    runs: set[str | None] = field(default_factory=set)
    lines: dict[str, dict[str, list[Any]]] = field(default_factory=dict)  # each schedule's changes


class AuditFilter(NamedTuple):
    id: str | None = None
    actor: str | None = None  # any part of it, in any case
    action: str | None = None

    @classmethod
    def checked(cls, id: str | None, actor: str | None, action: str | None) -> "AuditFilter":
        return cls(id, (actor or "").strip() or None, action and check_choice(action, "action", ACTIONS))


def read(id: str | None, limit: int) -> Operation[Audit]:
    check_count(limit, "limit", 1, 100_000)
    request = present(id=None if id is None else check_name(id, "id"))
    calls: dict[str, _Parts] = {}
    cut_at = []
    for log in ("definitions", "actions"):
        number: int | None = 0
        while number is not None:
            answer = yield Call("monitoring/read_audit", {**request, "log": log, "from": number})
            times = [_add(calls, part) for part in answer["parts"]]
            if not number and answer["first"] > 1:
                cut_at += times[:1]
            number = answer.get("next")
    found = sorted((each for each in calls.values() if each.lines), key=lambda each: each.header["at"])
    newest = found[::-1][:limit]
    yield from _mask_arguments(newest)
    return Audit([_entry(each, id) for each in newest], max(cut_at, default=None))


class AuditPage(NamedTuple):
    now: int
    entries: list[tuple[AuditEntry, bool]]  # newest first, each with whether its true count may be higher
    rest: tuple[int, int] | None  # where older entries start in each log, if there are any
    whole_since: int | None


@dataclass
class _Log:
    name: str
    next: int | None  # the newest part that has not been fetched; 0 if none is left
    parts: deque[dict[str, Any]] = field(default_factory=deque)
    whole_since: int = 0
    now: int = 0

    def fill(self, request: dict[str, Any]) -> Operation[None]:
        while not self.parts and self.next != 0:
            answer = yield Call(
                "monitoring/read_audit_back", present(**request, log=self.name, **{"from": self.next})
            )
            self.next, self.now = answer["next"], answer["now"]
            for part in answer["parts"]:
                with suppress(*definitions.DAMAGE):
                    header = json.loads(part["header"])
                    self.parts.append({**part, "at": int(header["at"]), "call": header["call"]})
            with suppress(*definitions.DAMAGE):
                self.whole_since = int(json.loads(answer["oldest"])["at"])


def page(wanted: AuditFilter, limit: int, start: tuple[int, int] | None) -> Operation[AuditPage]:
    """As `read`, but from the newest entry back, and no further than it must."""
    logs = [_Log("actions", start and start[0]), _Log("definitions", start and start[1])]
    id = None if wanted.id is None else check_name(wanted.id, "id")
    request: dict[str, Any] = {**wanted._asdict(), "most": 20}
    calls: dict[str, _Parts] = {}
    while True:
        for log in logs:
            yield from log.fill(request)
        newest = max((log for log in logs if log.parts), key=lambda log: log.parts[0]["at"], default=None)
        if newest is None or ((call := newest.parts[0]["call"]) not in calls and len(calls) == limit):
            break
        _add(calls, newest.parts.popleft())
        if call in calls and calls[call].count > MOST_COUNTED:
            request["counted"] = call
    actions, changes = (log.parts[0]["number"] if log.parts else 0 for log in logs)
    yield from _mask_arguments(calls.values())
    # With an id, only the parts that name it have been counted.
    entries = [
        (_entry(each, id), each.count > (1 if id else MOST_COUNTED)) for each in calls.values() if each.lines
    ]
    rest = (actions, changes) if newest else None
    return AuditPage(
        max(log.now for log in logs), entries, rest, max(log.whole_since for log in logs) or None
    )


def _add(calls: dict[str, _Parts], part: dict[str, Any]) -> int:
    """Answers the part's time."""
    with suppress(*definitions.DAMAGE):
        header = json.loads(part["header"])
        parts = calls.setdefault(header["call"], _Parts(header))
        parts.count += part["count"]
        for line in part["lines"]:
            name, changes, run, *_ = f"{line}\t\t".split("\t")
            parts.count -= name in parts.lines
            if name in parts.lines or len(parts.lines) < _NAMED:
                parts.lines[name] = parts.lines.get(name, {}) | json.loads(changes or "{}")
            parts.actions.add(header["action"])
            parts.runs.add(run or None)
        return int(header["at"])
    return 0


def _mask_arguments(calls: Iterable[_Parts]) -> Operation[None]:
    """By the parameters that are known now, since no worker may have known the task when it was changed."""
    changed = [
        (changes, [task or id for task in changes.get("task", (id, id))])
        for parts in calls
        for id, changes in parts.lines.items()
        if "args" in changes
    ]
    named = (
        yield from secret_sources.read(tasks=[*{task for _, pair in changed for task in pair}])
    ).parameters
    for changes, tasks in changed:
        if tasks[0] == tasks[1]:
            changes.pop("task", None)
        secrets: list[str] = []
        for side, (task, args) in enumerate(zip(tasks, changes["args"], strict=True)):
            if task in named and isinstance(args, str):  # it was cut, so its places cannot be told
                changes["args"][side] = MASK
            elif task in named:
                secrets += secrets_of({"task": task, "args": args}, named)
        if secrets:
            changes.update(Masker(secrets).value(changes))


def _entry(parts: _Parts, id: str | None) -> AuditEntry:
    changes = {
        name: {field: tuple(pair) for field, pair in fields.items()}
        for name, fields in parts.lines.items()
        if fields
    }
    only = id or (next(iter(parts.lines)) if parts.count == 1 else None)
    return AuditEntry(
        at=from_ms(parts.header["at"]),
        actor=parts.header["actor"],
        action=parts.actions.pop() if len(parts.actions) == 1 else "changed",
        schedule=only,
        reason=parts.header.get("reason"),
        changes=changes.get(only, {}) if only else changes,
        run=parts.runs.pop() if only and len(parts.runs) == 1 else None,
        count=parts.count,
        schedules=() if only else tuple(parts.lines),
    )
