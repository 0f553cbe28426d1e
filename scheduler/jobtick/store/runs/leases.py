"""A supervisor's operations: it keeps its children's leases, and speaks for them where they cannot."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from jobtick.model.parameters import Parameters
from jobtick.model.run import Progress
from jobtick.store.records import Process
from jobtick.store.runs.attempts import (
    Cursors,
    Ended,
    Outcome,
    PlainJob,
    Report,
    decode_ended,
    encode_outcome,
    encode_report,
)
from jobtick.store.scripts import Call, Confirm, Operation, present


class Member(NamedTuple):
    """A child, as RQ's register of workers shows it."""

    name: str
    pid: int
    busy: bool
    takes_runs: bool
    draining: bool = False  # its worker is shutting down


class Held(NamedTuple):
    holder: str
    lane: int
    run: str


class Renewal(NamedTuple):
    """Attempts are named by their places among those that were asked about."""

    lost: set[int]
    stops: dict[int, str]  # why each is to be stopped
    isolated: int  # how many runs wait for a process with little company
    # Only while no ticker is alive: whether a sweep is due, and the ms until the first timer.
    unswept: bool = False
    timer_in: int | None = None


class LiveOutput(NamedTuple):
    held: Held
    attempt: int
    text: str
    whole: bool  # it replaces what was sent before
    progress: Progress | None = None
    cursors: Cursors | None = None


class Departure(NamedTuple):
    holder: str
    outcome: Outcome  # for any work of its that is not reported by itself


class Cleared(NamedTuple):
    ended: list[Ended]  # one for each report
    holders: set[str]  # the departed that have nothing left


def renew(
    lease: int,
    process: Process | None,
    members: Sequence[Member],
    departed: Sequence[str],
    held: Sequence[Held],
    isolated_queues: Sequence[str] = (),
    parameters: Mapping[str, Parameters] | None = None,
) -> Operation[Renewal]:
    request = present(
        lease=lease,
        process=process and present(**vars(process)),
        members=[member._asdict() for member in members],
        departed=departed,
        held=[{"lane": f"{holder}/{lane}" if lane else holder, "run": run} for holder, lane, run in held],
        isolated=isolated_queues,
        parameters=parameters or None,
    )
    answer = yield Call("runs/renew", request, confirm=Confirm.IF_PROMPT)
    return Renewal(
        set(answer["lost"]),
        {int(place): why for place, why in answer["stops"].items()},
        answer["isolated"],
        answer.get("unswept", False),
        answer["timer_at"] - answer["now"] if "timer_at" in answer else None,
    )


def save_output(outputs: Sequence[LiveOutput]) -> Operation[None]:
    entries = [
        present(
            **each.held._asdict(),
            attempt=each.attempt,
            whole=each.whole,
            progress=each.progress and present(**vars(each.progress)),
            cursors=each.cursors and each.cursors._asdict(),
        )
        for each in outputs
    ]
    yield Call(
        "runs/save_output", {"outputs": entries}, tuple(each.text for each in outputs), confirm=Confirm.NEVER
    )


def report_for_children(
    reports: Sequence[tuple[str, Report | PlainJob]], departures: Sequence[Departure], queues: Sequence[str]
) -> Operation[Cleared]:
    """Each report comes with its holder's name."""
    texts: list[str] = []
    request = {
        "reports": [{"holder": holder, **encode_report(report, texts)} for holder, report in reports],
        "departures": [
            {"holder": each.holder, "outcome": encode_outcome(each.outcome)} for each in departures
        ],
        "queues": queues,
    }
    answer = yield Call("runs/report_for_children", request, tuple(texts))
    ended = [decode_ended(each, 0, answer["now"]) for each in answer["ended"]]
    if len(ended) < len(reports):
        rest = yield from report_for_children(reports[len(ended) :], departures, queues)
        return Cleared(ended + rest.ended, rest.holders)
    return Cleared(ended, set(answer["holders"]))
