"""What this process's tasks declare, as entries for Redis, and a worker's operation that publishes them."""

import json
from collections.abc import Callable, Iterable
from hashlib import sha256
from itertools import islice
from typing import Any

from jobtick.model.registry import Declared, declared_as, registry
from jobtick.store.definitions import declared_policy
from jobtick.store.records import DeclarationRecord
from jobtick.store.scripts import Call, Confirm, Operation, present

Entries = dict[str, DeclarationRecord]

_BATCH = 500
_made: dict[str, tuple[Declared, DeclarationRecord]] = {}


def entry_of(name: str, function: Callable[..., Any] | None = None) -> DeclarationRecord:
    """It is empty if the task declares nothing. Give the function if the name is an import path."""
    if (declared := declared_as(name, function)) is None:
        return {}
    if name not in _made or _made[name][0] is not declared:
        _made[name] = declared, _make(name, declared)
    return _made[name][1]


def _make(name: str, declared: Declared) -> DeclarationRecord:
    entry: DeclarationRecord = {}
    if declared.defaults or name in declared.aliases:
        entry["policy"] = {"rate_key": declared.name, **declared_policy(declared.defaults)}
        entry["version"] = _digest(entry["policy"])
    if name in declared.aliases:
        entry["alias_of"] = declared.name
    elif name == declared.name and declared.aliases:
        entry["aliases"] = sorted(declared.aliases)
    if entry:
        entry["digest"] = _digest(entry)
    return entry


def _digest(value: object) -> str:
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]


def with_aliases(name: str, function: Callable[..., Any] | None = None) -> Entries:
    """The entries of a name, and of all that share its runs."""
    entry = entry_of(name, function)
    own = entry.get("alias_of", name)
    others = [own, *entry_of(own).get("aliases", ())]
    return {**{each: entry_of(each) for each in others}, name: entry}


def known(names: Iterable[str]) -> Entries:
    """For a client to send with its request: those of these tasks that it has, and that declare something."""
    found: Entries = {}
    for name in names:
        if entry_of(name):
            found |= with_aliases(name)
    return found


def _call(request: dict[str, Any]) -> Call:
    return Call("declarations/publish", request, confirm=Confirm.NEVER)  # workers send it again anyway


def publish(worker: str, starting: bool) -> Operation[bool]:
    """All that this process declares. Answers whether `go_on` has work to do."""
    names, more = iter([*registry.tasks, *registry.paths]), False
    while entries := {name: entry_of(name) for name in islice(names, _BATCH)}:
        request = present(declarations=entries, worker=worker, starting=starting or None)
        more = (yield _call(request))["more"]
    return more


def go_on() -> Operation[bool]:
    """Bring some more schedules and waiting runs up to date. Answers whether any are left."""
    return bool((yield _call({}))["more"])
