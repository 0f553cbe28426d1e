"""What to run and how. A schedule adds a timing to it, and a call of `enqueue` one start."""

import os
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Any, ClassVar, NoReturn, Self

from jobtick.errors import ScheduleError, faults_of
from jobtick.model import arguments, values
from jobtick.model.field import (
    NAME,
    SPAN,
    SWITCH,
    Container,
    Field,
    Kind,
    Reader,
    choice,
    copied,
    count,
    duration,
    fields_of,
    read_fields,
    text,
)
from jobtick.model.keywords import Priority
from jobtick.model.rate import check_rate
from jobtick.model.registry import declared_as

FOR_COMMANDS = ("env", "env_file", "cwd", "stdin")
# The fields that say what is run, where, and for how long. If they have changed, a retry has to choose.
WHAT_RUNS = ("task", "args", "kwargs", "types", "command", *FOR_COMMANDS, "queue", "lock", "timeout")
_SCRIPTS = Reader.SCRIPTS


def _folder(value: object, field: str) -> str:
    return values.check_argument(os.fspath(value) if isinstance(value, os.PathLike) else value, field)


class Work:
    """The fields that a run needs. It is immutable, and equal to another that defines the same thing."""

    id: str  # whose work it is: a schedule's id, or the name of an enqueued task
    task = Field[str | None](NAME, None, "A @task name, or package.module:function. By default the id.")
    args = Container[list[Any]](Kind("JSON", arguments.check_args), [], "The task's positional arguments.")
    kwargs = Container[dict[str, Any]](
        Kind("JSON", arguments.check_kwargs), {}, "The task's keyword arguments."
    )
    types = Field[str | None](
        Kind("JSON", arguments.check_types), None, "The arguments' types, as an export gives them."
    )
    command = Container[str | list[str] | None](
        Kind("LINE", values.check_command), None, "A shell line, run with pipefail, in place of a task."
    )
    env = Container[dict[str, str]](Kind("NAME=VALUE", values.check_env), {}, "A variable for the command.")
    env_file = Container[str | list[str] | None](
        Kind("FILE", values.check_env_file),
        None,
        "A file of variables, read at each attempt and never stored.",
    )
    cwd = Field[str | None](Kind("FOLDER", _folder), None, "Where the command runs.")
    stdin = Field[str | None](text(values.MAX_PAYLOAD), None, "The command's standard input.")
    queue = Field[str | None](
        Kind("NAME", values.check_queue), None, "An RQ queue. By default the key prefix.", _SCRIPTS
    )
    priority = Field[Priority](
        choice("high", "normal", "low"), "normal", "Higher ones go first in their queue.", _SCRIPTS
    )
    fair_key = Field[str | None](
        NAME, None, "Runs that share this name share a turn. By default the task.", _SCRIPTS
    )
    attempts = Field(count(1, 100), 5, "Tries in all.", _SCRIPTS)
    backoff = Field(
        duration(), timedelta(seconds=10), "The wait before the first retry; it then doubles.", _SCRIPTS
    )
    backoff_max = Field(duration(), timedelta(hours=1), "The longest wait before a retry.", _SCRIPTS)
    timeout = Field[timedelta | None](SPAN, None, "Stop an attempt that takes longer.")
    max_duration = Field[timedelta | None](SPAN, None, "Alert while an attempt runs for longer.", _SCRIPTS)
    lock = Field[str | None](NAME, None, "Runs that share this name take turns.", _SCRIPTS)
    lock_size = Field(count(1, 1000), 1, "How many runs hold the lock at once.", _SCRIPTS)
    rate = Field[str | None](
        Kind("N/SPAN", check_rate), None, "The most attempts that start in any span: 50/s."
    )
    rate_key = Field[str | None](NAME, None, "Runs that share this name share a rate. By default the task.")
    ping_url = Field[str | None](
        Kind("URL", values.check_web_url), None, "Called on start, success and failure."
    )
    keep_succeeded = Field(count(0, 1000), 10, "Successful runs kept in the history.", _SCRIPTS)
    keep_failed = Field(count(0, 1000), 20, "Failed runs kept in the history.", _SCRIPTS)
    keep_for = Field[timedelta | None](SPAN, None, "Keep ended runs this long, beyond the counts.", _SCRIPTS)
    keep_result = Field(SWITCH, False, "Keep what the task returns, as JSON of up to 64 KiB.")

    _fields: ClassVar[dict[str, Field[Any]]]
    # The fields that were given, even with their default values. To learn whether one is on, read its attribute.
    _given: dict[str, Any]

    @property
    def _in_force(self) -> dict[str, Any]:
        """Those fields, with any override laid over them."""
        return self._given

    @classmethod
    def _unchecked(cls, id: str, given: dict[str, Any]) -> Self:
        work = cls.__new__(cls)
        work._fill(id, given)
        return work

    def _fill(self, id: str, given: dict[str, Any]) -> None:
        own = self.__dict__
        own.update(given)
        own["id"], own["_given"] = id, given
        if "task" not in given and "command" not in given and not given.get("external"):
            own["task"] = id

    def to_dict(self) -> dict[str, Any]:
        """The fields that differ from their defaults, as JSON values: `Schedule(id, **those)` is equal."""
        return without_defaults(given_fields(self), self._fields)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"A Schedule cannot be changed. Upsert a new one with the {name} that you want.")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Work) and self.id == other.id and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        fields = "".join(
            f", {name}={'...' if name in ('env', 'ping_url') else repr(value)}"
            for name, value in self.to_dict().items()
        )
        return f"{type(self).__name__}({self.id!r}{fields})"


WORK_FIELDS = Work._fields = fields_of(Work)


def make_work(id: str, fields: Mapping[str, object], dumped: Mapping[str, Any] | None = None) -> Work:
    """`dumped` has the arguments of a `call`, which are in their stored form already."""
    changed, defaults, faults = read_fields(WORK_FIELDS, fields)
    faults += settle(id, fields, changed, dumped)
    if faults:
        raise ScheduleError(*faults)
    return Work._unchecked(id, defaults | changed)


def settle(
    id: object, fields: Mapping[str, object], changed: dict[str, Any], dumped: Mapping[str, Any] | None
) -> list[str]:
    """Answers the faults. It puts the arguments into `changed` in their stored form."""
    if dumped:
        changed.update(dumped)
    faults = [] if _MAY_CONFLICT.isdisjoint(fields) else list(_conflicts(id, fields, changed))
    if dumped is None and ("args" in changed or "kwargs" in changed):
        try:
            dumped = arguments.dump_arguments(changed.get("args", ()), changed.get("kwargs", {}))
            if "types" in dumped and "types" in changed:
                faults.append("types is given with arguments that are not JSON values. Remove it.")
            changed.update(dumped)
        except ScheduleError as error:
            faults += faults_of(error)
    if changed.get("task") == id:
        changed.pop("task", None)
    return faults


def given_fields(work: Work, in_force: bool = False) -> dict[str, Any]:
    """The fields that were given, as JSON values. `in_force` lays any override over them."""
    given = work._in_force if in_force else work._given
    return {
        name: copied(field.kind.dump(given[name])) for name, field in work._fields.items() if name in given
    }


def without_defaults(dumped: Mapping[str, Any], declared: Mapping[str, Field[Any]]) -> dict[str, Any]:
    """An external schedule has a default of its own for `attempts`, so its value always stays."""
    return {
        name: value
        for name, value in dumped.items()
        if name not in declared
        or value != declared[name].dumped_default
        or (name == "attempts" and dumped.get("external"))
    }


def with_arguments(work: Work, dumped: Mapping[str, Any]) -> Work:
    """A copy with other arguments, as `dump_arguments` has given them."""
    given = work._given.copy()
    for name in arguments.FIELDS:
        given.pop(name, None)
    given.update(dumped)
    return Work._unchecked(work.id, given)


def with_command(work: Work, argv: list[str]) -> Work:
    """A copy that runs `argv`, which is not checked and so cannot be stored."""
    given = {name: value for name, value in work._in_force.items() if name in WORK_FIELDS}
    return Work._unchecked(work.id, given | {"command": argv})


# `_conflicts` finds nothing in a definition that has none of these.
_MAY_CONFLICT = frozenset(("command", *FOR_COMMANDS, "lock_size", "rate_key"))


def _conflicts(id: object, fields: Mapping[str, object], changed: Mapping[str, Any]) -> Iterator[str]:
    if fields.get("command") is not None:
        for name in ("task", "args", "kwargs", "types", "keep_result"):
            if name in changed:
                yield f"Both command and {name} given. A command runs in place of a task, so remove one."
    else:
        for name in FOR_COMMANDS:
            if name in changed:
                yield f"{name} is given with no command. It applies to commands only: remove it, or set command."

    # A task that this process lacks may declare the lock or the rate.
    runs_task = fields.get("command") is None and not changed.get("external")
    declared = declared_as(str(changed.get("task", id))) if runs_task else None
    for name, needed in (("lock_size", "lock"), ("rate_key", "rate")):
        may_be_declared = needed in declared.defaults if declared else runs_task
        if name in changed and fields.get(needed) is None and not may_be_declared:
            yield f"{name} is given with no {needed}. Remove it, or set {needed}."
