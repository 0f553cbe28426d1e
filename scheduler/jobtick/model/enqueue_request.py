"""A request for one run of a task, as `enqueue` takes it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from jobtick.errors import ScheduleError, shown, suggestion
from jobtick.model.calls import Call, spell_out
from jobtick.model.field import SWITCH, TIME, Field, Kind, duration
from jobtick.model.keywords import EnqueueKeywords, RunKeywords
from jobtick.model.schedule import FIELDS, read_time
from jobtick.model.values import check_name
from jobtick.model.work import Work, make_work, with_arguments
from jobtick.timing.durations import parse_time_left

# The fields that only `enqueue` has. Its `at` and `deadline` are its own, since it makes no slot.
OWN_FIELDS: dict[str, Field[Any]] = {
    "delay": Field(replace(duration(), parse=parse_time_left), None, "Start this much later."),
    "at": Field(TIME, None, "Start at this time, which is UTC unless it has an offset."),
    "deadline": Field(
        FIELDS["deadline"].kind, None, "Give it up if it has not started this long after it was due."
    ),
    "key": Field(Kind("TEXT", check_name), None, "Make no run while another of this task holds the key."),
    "replace": Field(SWITCH, False, "With a key: this call's arguments and time win."),
}
ENQUEUE_FIELDS = {name: FIELDS[name] for name in FIELDS if name in RunKeywords.__annotations__} | OWN_FIELDS
# Enqueued runs are kept by age, so these have no defaults.
for _name, _ending in (("keep_succeeded", "successful"), ("keep_failed", "failed")):
    ENQUEUE_FIELDS[_name] = Field(
        FIELDS[_name].kind, None, f"Keep only this many {_ending} runs that give this count."
    )
for _name, _field in ENQUEUE_FIELDS.items():
    _field.name = _name


class EnqueueRequest(NamedTuple):
    work: Work  # its id is the task's name
    delay: timedelta | None = None
    at: datetime | None = None
    deadline: timedelta | None = None
    key: str | None = None
    replace: bool = False


def make_request(task: object, fields: Mapping[str, Any]) -> EnqueueRequest:
    dumped = None
    if isinstance(task, Call) or callable(task):
        task, fields, dumped = spell_out(task, fields)
    name = check_name(task, "task")
    check_enqueue_fields(fields)
    if OWN_FIELDS.keys().isdisjoint(fields):
        return EnqueueRequest(make_work(name, fields, dumped))
    rest = dict(fields)
    own = _take_own_fields(rest)
    return EnqueueRequest(make_work(name, rest, dumped), **own)


def _take_own_fields(given: dict[str, Any]) -> dict[str, Any]:
    own: dict[str, Any] = {
        field: read_time(value, field, None) if field == "at" else OWN_FIELDS[field].kind.parse(value, field)
        for field in OWN_FIELDS
        if (value := given.pop(field, None)) is not None
    }
    if "delay" in own and "at" in own:
        raise ScheduleError("Both delay and at given. Keep only one.")
    if own.get("replace") and "key" not in own:
        raise ScheduleError("replace is given with no key. The key says which run to replace, so set one.")
    return own


def make_requests(tasks: Iterable[object], fields: Mapping[str, Any]) -> list[EnqueueRequest]:
    if fields.get("key") is not None:
        raise ScheduleError(
            "enqueue_many takes no key, since all its runs would share it. "
            "Give each its own: call(...).options(key=...)."
        )
    if isinstance(tasks, str) or not isinstance(tasks, Iterable):
        raise ScheduleError(f"enqueue_many takes a list of calls, not {shown(tasks)}. For one, use enqueue.")
    check_enqueue_fields(fields)
    requests: list[EnqueueRequest] = []
    maker = _RequestMaker(fields)
    for task in tasks:
        try:
            requests.append(maker.make(task) if isinstance(task, Call) else make_request(task, fields))
        except ScheduleError as error:
            raise ScheduleError(f"Call {len(requests) + 1:,}: {error}\nNone was enqueued.") from None
    return requests


def make_children(calls: Iterable[object]) -> tuple[list[EnqueueRequest], list[int] | None]:
    """Calls that share a key are one child. If any do, the second list has the child for each call.

    A child that has a key keeps its result, for whichever parent asks for that key next.
    """
    children: list[EnqueueRequest] = []
    order, keyed = list[int](), dict[tuple[str, str], int]()
    for request in make_requests(map(_keeping_if_keyed, calls), {}):
        if request.replace:
            raise ScheduleError(
                f"Call {len(order) + 1:,} has replace, which a child cannot. None was enqueued."
            )
        order.append(
            keyed.setdefault((request.work.id, request.key), len(children)) if request.key else len(children)
        )
        if order[-1] == len(children):
            children.append(request)
    return children, order if len(order) > len(children) else None


def _keeping_if_keyed(call: object) -> object:
    if isinstance(call, Call) and "key" in call._options and "keep_result" not in call._options:
        return call.options(keep_result=True)
    return call


class _RequestMaker:
    """Makes requests of many calls. What a call shares with an earlier one is not checked again."""

    def __init__(self, fields: Mapping[str, Any]) -> None:
        self._fields = fields
        # Keys hold the `id` of values, since True equals 1. Keeping the call keeps those from being reused.
        self._firsts: dict[tuple[object, ...], tuple[Call, EnqueueRequest]] = {}

    def make(self, call: Call) -> EnqueueRequest:
        options = call._options
        likeness: tuple[object, ...] = (id(call._function),)
        if options:
            likeness += tuple([name if name in OWN_FIELDS else (name, id(options[name])) for name in options])
        if likeness in self._firsts:
            try:
                return self._like(self._firsts[likeness][1], call)
            except ScheduleError:
                pass  # the whole check names every fault
        request = make_request(call, {**self._fields, **options})
        self._firsts[likeness] = call, request
        return request

    def _like(self, first: EnqueueRequest, call: Call) -> EnqueueRequest:
        work = with_arguments(first.work, call._arguments)
        if call._options:
            return EnqueueRequest(work, **_take_own_fields({**self._fields, **call._options}))
        return EnqueueRequest(work, *first[1:])


def check_enqueue_fields(fields: Mapping[str, Any]) -> None:
    for name in fields.keys() - EnqueueKeywords.__annotations__:
        if name in FIELDS:
            raise ScheduleError(f"enqueue takes no {shown(name)}. Use a schedule for that.")
        raise ScheduleError(
            f"enqueue takes no {shown(name)}.{suggestion(name, ENQUEUE_FIELDS)} "
            f"To pass it to the task, write kwargs={{{shown(name)}: ...}}, or enqueue a call()."
        )
