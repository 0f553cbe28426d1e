"""Masks a whole report as it leaves for a page, the API, an alert or a terminal.

Every text in it is masked unless its field is listed here as an identifier, so a new field is safe by default.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import is_dataclass, replace
from typing import Any, TypeVar, cast

from jobtick.model.results import result_json
from jobtick.runtime.masking import MASK, Masker, known, url_outline

T = TypeVar("T")
# Gives the `env` of each of these schedules, and then of each of these runs.
Environments = Callable[[Sequence[str], Sequence[str]], Sequence[Mapping[str, str]]]

# Links and commands are made from these, and code compares them.
_IDENTIFIERS = frozenset(
    "id schedule schedules schedule_id run other_run cancelled incident task name queue queues group tag tags "  # noqa: SIM905
    "follows worker host role kind state severity origin action tz given cursor order view link".split()
)
# In these the user chose the names, so a name such as `password` tells what its value is.
_USERS_DATA = frozenset(("args", "kwargs", "result", "command"))
# A record with one of these may quote a value of `env`.
_QUOTING = ("reason", "message", "error", "output")
_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.+Z-]+")


def masked(report: T, environments: Environments | None = None, *, secrets: Iterable[str] = ()) -> T:
    """For dicts, lists and dataclasses. `environments` adds the secrets of the runs and schedules that they name."""
    stored: dict[tuple[str, str], Mapping[str, str]] = {}
    if environments and (owners := {owner for record in _records(report) for owner in _owners(record)}):
        schedules, runs = ([each for each in owners if each[0] == kind] for kind in ("schedule", "run"))
        envs = environments([id for _, id in schedules], [id for _, id in runs])
        stored = dict(zip(schedules + runs, envs, strict=True))

    def visit(value: Any, name: object, masker: Masker) -> Any:
        if name in _USERS_DATA:
            return masker.value(result_json(value) if name == "result" else value)
        if name == "env" and value:
            return _each_text(value, lambda text: MASK)
        if name == "ping_url" and value:
            return _each_text(value, url_outline)
        if type(value) is str:
            return value if name in _IDENTIFIERS or _TIME.fullmatch(value) else masker.text(value)
        if type(value) in (list, tuple):
            return type(value)(visit(each, name, masker) for each in value)
        if (fields := _fields(value)) is None:
            return value
        envs = (stored.get(owner, {}) for owner in _owners(fields))
        if own := {*secrets_of(fields), *(each for env in envs for each in known.in_variables(env))}:
            masker = Masker(masker.secrets | own)
        shown = {key: visit(each, key, masker) for key, each in fields.items()}
        if isinstance(value, dict):
            return shown
        changed = {key: each for key, each in shown.items() if each != fields[key]}
        return replace(value, **changed) if changed else value

    return cast(T, visit(report, None, Masker(secrets)))


def secrets_of(definition: Mapping[str, Any]) -> Iterator[str]:
    """The values that are known to be secrets, from the fields of a definition or a run."""
    for name in ("args", "kwargs", "command"):
        if value := definition.get(name):
            yield from known.in_data(value)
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
