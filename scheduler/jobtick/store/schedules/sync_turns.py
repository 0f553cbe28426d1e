"""How the syncs of one group keep out of each other's way: by turns, and by generations."""

import secrets
from collections.abc import Iterable
from hashlib import sha1
from typing import Any, NamedTuple

from jobtick.errors import UnavailableError, shown
from jobtick.model.schedule import Schedule
from jobtick.store.scripts import Call, Operation, Sleep, present

_PATIENCE = 300  # seconds
_PAUSE = 0.05


class TurnLostError(UnavailableError):
    def __init__(self, group: str) -> None:
        super().__init__(f"The sync of group {shown(group)} stalled, and another went ahead. Sync again.")


class StaleError(Exception):
    """A sync of a higher generation has begun, so the request changed nothing."""


class Owner(NamedTuple):
    """The group that a sync writes for."""

    group: str
    generation: int | None = None
    adopt: bool = False

    def fields(self) -> dict[str, Any]:
        # As text, since Lua would write a long number back rounded.
        generation = None if self.generation is None else str(self.generation)
        return present(group=self.group, generation=generation, adopt=self.adopt or None)


def unless_stale(answer: dict[str, Any]) -> dict[str, Any]:
    if answer.get("stale"):
        raise StaleError
    return answer


def check_generation(owner: Owner, record: bool) -> Operation[None]:
    if owner.generation is not None:
        step = "record" if record else "check"
        unless_stale((yield Call("schedules/take_sync_turn", {**owner.fields(), "step": step})))


class Turn(NamedTuple):
    """lua/includes/sync_turns.lua says why syncs that prune take turns."""

    group: str
    sync: str


def take(group: str, wanted: Iterable[Schedule]) -> Operation[Turn]:
    digest = sha1(repr([(each.id, each._given) for each in wanted]).encode(), usedforsecurity=False)
    turn = Turn(group, f"{digest.hexdigest()} {secrets.token_hex(8)}")
    for _ in range(int(_PATIENCE / _PAUSE)):
        if (yield from _step(turn, "take")):
            return turn
        yield Sleep(_PAUSE)
    raise UnavailableError(f"Other syncs have kept group {shown(group)} for {_PATIENCE} s. Try again.")


def keep(turn: Turn) -> Operation[None]:
    if not (yield from _step(turn, "keep")):
        raise TurnLostError(turn.group)


def leave(turn: Turn, pruned: bool = False) -> Operation[None]:
    yield from _step(turn, "finish" if pruned else "leave")


def _step(turn: Turn, step: str) -> Operation[bool]:
    return bool((yield Call("schedules/take_sync_turn", {**turn._asdict(), "step": step})).get("held"))
