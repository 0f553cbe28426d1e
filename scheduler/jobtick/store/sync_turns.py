"""Syncs that prune one group take turns. lua/includes/sync_turns.lua says why."""

import secrets
from collections.abc import Iterable
from hashlib import sha1
from typing import NamedTuple

from jobtick.errors import UnavailableError, shown
from jobtick.model.schedule import Schedule
from jobtick.store.scripts import Call, Operation, Sleep

_PATIENCE = 300  # seconds
_PAUSE = 0.05


class TurnLostError(UnavailableError):
    def __init__(self, group: str) -> None:
        super().__init__(f"The sync of group {shown(group)} stalled, and another went ahead. Sync again.")


class Turn(NamedTuple):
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


def leave(turn: Turn) -> Operation[None]:
    yield from _step(turn, "leave")


def _step(turn: Turn, step: str) -> Operation[bool]:
    return bool((yield Call("changes/take_sync_turn", {**turn._asdict(), "step": step})).get("held"))
