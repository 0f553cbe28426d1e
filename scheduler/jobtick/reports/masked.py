"""Masks a whole report as it leaves for a page, the API, an alert or a terminal.

Every text in it is masked unless its field is listed here as an identifier, so a new field is safe by default.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import is_dataclass, replace
from typing import Any, NamedTuple, TypeVar, cast

from jobtick.model import parameters
from jobtick.model.parameters import Parameters
from jobtick.model.results import result_json
from jobtick.runtime.masking import MASK, Masker, known, url_outline

T = TypeVar("T")


class Sources(NamedTuple):
    """What Redis holds that tells which values are secrets."""

    envs: list[dict[str, str]]  # of each schedule that was asked about, and then of each run
    parameters: dict[str, Parameters]  # of those tasks that take a secret


# Takes the ids of schedules, the ids of runs and the names of tasks.
LookUp = Callable[[Sequence[str], Sequence[str], Sequence[str]], Sources]

# Links and commands are made from these, and code compares them.
_IDENTIFIERS = frozenset(
    "id schedule schedules schedule_id run other_run parent cancelled incident task name queue queues group tag tags "  # noqa: SIM905
    "follows worker host role kind state severity origin action tz given cursor order view link".split()
)
# In these the user chose the names, so a name such as `password` tells what its value is.
_USERS_DATA = frozenset(("args", "kwargs", "result", "_masked_result", "command"))
# A record with one of these may quote a value of `env`.
_QUOTING = ("reason", "message", "error", "output")
_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.+Z-]+")


def masked(report: T, look_up: LookUp | None = None, *, secrets: Iterable[str] = ()) -> T:
    """For dicts, lists and dataclasses. `look_up` adds the secrets of the schedules, runs and tasks that they name."""
    stored: dict[tuple[str, str], Mapping[str, str]] = {}
    named: dict[str, Parameters] = {}
    if look_up:
        records = [*_records(report)]
        owners = {owner for record in records for owner in _owners(record)}
        if (tasks := [*{task for record in records if (task := _task_with_args(record))}]) or owners:
            schedules, runs = ([each for each in owners if each[0] == kind] for kind in ("schedule", "run"))
            envs, named = look_up([id for _, id in schedules], [id for _, id in runs], tasks)
            stored = dict(zip(schedules + runs, envs, strict=True))

    def visit(value: Any, name: object, masker: Masker) -> Any:
        if name in _USERS_DATA:
            return masker.value(result_json(value) if name == "result" else value)
        if name == "env" and value:
            return _each_text(value, lambda text: MASK)
        if name == "ping_url" and value:
            return _each_text(value, url_outline)
        if name == "steps" and type(value) in (list, tuple):  # their names are often made from data
            return type(value)(_renamed(step, masker) for step in value)
        if type(value) is str:
            return value if name in _IDENTIFIERS or _TIME.fullmatch(value) else masker.text(value)
        if type(value) in (list, tuple):
            return type(value)(visit(each, name, masker) for each in value)
        if (fields := _fields(value)) is None:
            return value
        envs = (stored.get(owner, {}) for owner in _owners(fields))
        if own := {*secrets_of(fields, named), *(each for env in envs for each in known.in_variables(env))}:
            masker = Masker(masker.secrets | own)
        by_worker = {"result": shown_result_of(fields)} if "_masked_result" in fields else {}
        shown = {key: visit(each, key, masker) for key, each in (fields | by_worker).items()}
        if isinstance(value, dict):
            return shown
        changed = {key: each for key, each in shown.items() if each != fields[key]}
        return replace(value, **changed) if changed else value

    return cast(T, visit(report, None, Masker(secrets)))


def _renamed(step: Any, masker: Masker) -> Any:
    if isinstance(step, dict):
        return {**step, "name": masker.text(step["name"])}
    return replace(step, name=masker.text(step.name))


def shown_result_of(run: Mapping[str, Any]) -> Any:
    """From the fields of a `Run`. Only the worker could mask its own secrets in it."""
    return run["result"] if run["_masked_result"] is None else run["_masked_result"]


def without_types(fields: Mapping[str, T]) -> dict[str, T]:
    """`types` tells people nothing, unless it is all that has changed of the arguments."""
    beside_arguments = "args" in fields or "kwargs" in fields
    return {name: value for name, value in fields.items() if name != "types" or not beside_arguments}


def secrets_of(definition: Mapping[str, Any], named: Mapping[str, Parameters] | None = None) -> Iterator[str]:
    """The values that are known to be secrets, from the fields of a definition or a run.

    `named` has the parameters of tasks, and by default those that this process knows.
    """
    if task := _task_with_args(definition):
        found = (parameters.of([task]) if named is None else named).get(task)
        if found:
            yield from parameters.secrets_in(definition["args"], definition.get("kwargs") or {}, found)
    for name in ("args", "kwargs", "command"):
        if value := definition.get(name):
            yield from known.in_data(value)
    if (result := definition.get("result")) is not None:
        yield from known.in_data(result_json(result))
    for name in ("command", "stdin"):
        if text := definition.get(name):
            yield from known.in_text(text if isinstance(text, str) else " ".join(map(str, text)))
    # A change has the old value and the new one.
    for env in _one_or_more(definition.get("env")):
        if isinstance(env, dict):
            yield from (each for each in known.in_variables(_texts(env)) if each != MASK)
    yield from (
        url for url in _one_or_more(definition.get("ping_url")) if type(url) is str and MASK not in url
    )


def _task_with_args(record: Mapping[str, Any]) -> str | None:
    task = record.get("task")
    return task if type(task) is str and record.get("args") else None


def _texts(env: dict[str, Any]) -> dict[str, str]:
    return {name: value for name, value in env.items() if isinstance(value, str)}


def _one_or_more(value: object) -> Iterable[Any]:
    return value if isinstance(value, list | tuple) else (value,)


def _each_text(value: Any, hide: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _each_text(each, hide) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_each_text(each, hide) for each in value]
    return hide(value) if isinstance(value, str) else value


def _fields(value: object) -> dict[str, Any] | None:
    return value if isinstance(value, dict) else vars(value) if is_dataclass(value) else None


def _records(value: object) -> Iterator[dict[str, Any]]:
    if isinstance(value, list | tuple):
        for each in value:
            yield from _records(each)
    elif fields := _fields(value):
        yield fields
        yield from _records([each for name, each in fields.items() if name not in _USERS_DATA])


def _owners(record: Mapping[str, Any]) -> list[tuple[str, str]]:
    """The schedules and the run that a record tells of."""
    if not any(name in record for name in _QUOTING):
        return []
    schedules = (record.get("schedule_id"), record.get("schedule"), *_one_or_more(record.get("schedules")))
    named = [("run", record.get("id" if "schedule_id" in record else "run"))]
    return [
        (kind, id) for kind, id in (*named, *(("schedule", each) for each in schedules)) if type(id) is str
    ]
