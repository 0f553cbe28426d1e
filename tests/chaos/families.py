"""The soak's long runs, which have steps, a sleep, children and grandchildren, and what must hold of them."""

import asyncio
from collections import defaultdict
from typing import NamedTuple

from chaos.tasks import now, work
from jobtick import call, current_run

LEDGER = "families.txt"
WIDTH = 2
RETRIES = {"attempts": 100, "backoff": "100ms", "backoff_max": "500ms"}


class Sign(NamedTuple):
    """`place` is the id of the run at the top, and then a number for each level."""

    event: str
    place: str
    run: str
    attempt: int
    time: float


def note(event, place):
    run = current_run()
    with open(LEDGER, "ab", buffering=0) as ledger:
        ledger.write(f"{event} {place} {run.id} {run.attempt} {now():.6f}\n".encode())


def step(name, place):
    current_run().step(name, note, f"did-{name}", place)
    note(f"recorded-{name}", place)


def gather(function, place):
    places = [f"{place}/{number}" for number in range(WIDTH)]
    results = current_run().gather("below", [call(function, each).options(**RETRIES) for each in places])
    note("resumed" if results == places else "wrong-results", place)


def head():
    place = current_run().id
    note("began", place)
    step("open", place)
    gather(branch, place)
    current_run().sleep("settle", "200ms")
    step("close", place)
    work()


def branch(place):
    note("began", place)
    gather(leaf, place)
    note("ended", place)
    return place


async def leaf(place):
    note("began", place)
    await current_run().astep("only", note, "did-only", place)
    note("recorded-only", place)
    await asyncio.sleep(0.1)
    note("ended", place)
    return place


def read_signs(lines):
    return [Sign(*words[:3], int(words[3]), float(words[4])) for words in map(str.split, lines)]


def check(signs):
    """Gives the problems, and how many parents resumed."""
    by_place = defaultdict(lambda: defaultdict(list))
    for sign in signs:
        by_place[sign.place][sign.event].append(sign)
    problems = []
    for place, events in list(by_place.items()):
        if len({sign.run for sign in events["began"]}) > 1:
            problems.append(f"made twice: {place}")
        if events["wrong-results"]:
            problems.append(f"wrong results: {place}")
        for name in ("open", "close", "only"):
            recorded = min((sign.attempt for sign in events[f"recorded-{name}"]), default=float("inf"))
            if any(sign.attempt > recorded for sign in events[f"did-{name}"]):
                problems.append(f"step repeated: {name} of {place}")
        if len({sign.attempt for sign in events["began"]}) < len(events["began"]):
            problems.append(f"resumed twice: {place}")
        children = [by_place[f"{place}/{number}"] for number in range(WIDTH)]
        made = min((sign.time for child in children for sign in child["began"]), default=float("inf"))
        done = max(min((sign.time for sign in child["ended"]), default=float("inf")) for child in children)
        # An attempt from before the children's time may give its sign late, on a host that was frozen.
        gathered_in = min((sign.attempt for sign in events["resumed"]), default=0)
        later = [sign for sign in events["began"] if sign.time > made and sign.attempt >= gathered_in]
        if any(sign.time < done for sign in (*later, *events["resumed"])):
            problems.append(f"resumed early: {place}")
    return problems, sum(bool(events["resumed"]) for events in by_place.values())
