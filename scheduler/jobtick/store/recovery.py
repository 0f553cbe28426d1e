"""A ticker's operations beside making runs: timers, leases, and putting right what has been left undone."""

from typing import NamedTuple

from jobtick.store.records import Process, public_id
from jobtick.store.scripts import Call, Operation, present


class Chore(NamedTuple):
    what: str
    schedule: str
    run: str | None


class Chores(NamedTuple):
    done: list[Chore]
    more: bool  # are waiting


def sweep(process: Process | None) -> Operation[Chores]:
    return _chores(Call("recovery/sweep", present(process=process and present(**vars(process)))))


def fire_timers() -> Operation[Chores]:
    return _chores(Call("recovery/sweep", {"timers_only": True}))


def repair() -> Operation[Chores]:
    return _chores(Call("recovery/repair", {}))


def _chores(call: Call) -> Operation[Chores]:
    answer = yield call
    done = [Chore(each["what"], public_id(each["schedule"]), each.get("run")) for each in answer["chores"]]
    return Chores(done, answer["more"])
