"""A ticker's operations beside making runs: timers, leases, and putting right what has been left undone."""

from typing import Any, NamedTuple

from jobtick.store.records import Process
from jobtick.store.scripts import Call, Confirm, Operation, present


class Chore(NamedTuple):
    what: str
    schedule: str | None
    run: str | None


class Chores(NamedTuple):
    done: list[Chore]
    more: bool  # are waiting
    # From a whole sweep: the latest step back in Redis's clock, and what the stored slots were last checked against.
    stepped: str = ""
    checked: str = ""
    # And for the ticker's copy: the time, the latest loss of data, and how far the changes and the roster have got.
    now: int = 0
    loss: int | None = None
    changes: str = ""
    roster: str = ""


def sweep(process: Process | None) -> Operation[Chores]:
    request = present(process=process and present(**vars(process)))
    return _chores(Call("upkeep/sweep", request, confirm=Confirm.IF_PROMPT))


def fire_timers() -> Operation[Chores]:
    return _chores(Call("upkeep/sweep", {"timers_only": True}, confirm=Confirm.NEVER))


def repair() -> Operation[Chores]:
    return _chores(Call("upkeep/repair", {}, confirm=Confirm.NEVER))


def replan(changes: list[dict[str, Any]], checked: str | None) -> Operation[Chores]:
    return _chores(Call("schedules/replan", present(changes=changes, checked=checked), confirm=Confirm.NEVER))


def _chores(call: Call) -> Operation[Chores]:
    answer = yield call
    done = [Chore(each["what"], each.get("name"), each.get("run")) for each in answer["chores"]]
    texts = {name: answer.get(name) or "" for name in ("stepped", "checked", "changes", "roster")}
    return Chores(done, answer["more"], now=answer["now"], loss=answer.get("mark", {}).get("loss"), **texts)
