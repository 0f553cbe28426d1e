"""A task gets what a direct call would give it, or the call is refused. So with results."""

import asyncio
import functools
import inspect
import json
import random
import sys
from dataclasses import dataclass, make_dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from types import ModuleType
from typing import Any
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import attrs
import dateutil.tz
import pytest
from pydantic import BaseModel, SecretStr, create_model

from jobtick import Schedule, ScheduleError, StateError, call, current_run, scheduled, task
from jobtick.testing import drain, run_task
from queueing import generated
from queueing.generated import Colour, Patch, passes_first, picture
from support.kinds import at_both


def echo(value):
    return value


def directly(function, args, kwargs):
    result = function(*args, **kwargs)
    return asyncio.run(result) if inspect.isawaitable(result) else result


@pytest.mark.sampled(1)
@at_both
def test_generated_values_pass_through_generated_tasks_and_back_as_in_a_direct_call(jobs, worker):
    worker("--import", "queueing.generated")
    chance, calls, expected, refused = random.Random(25), [], [], 0
    for function, places, names in generated.CASES * 8:
        given = {
            name: generated.value(chance) for name in [*range(places), *chance.sample(names, len(names))]
        }
        spoilt = chance.choice(list(given)) if given and chance.random() < 0.15 else None
        if spoilt is not None:
            given[spoilt] = generated.unfit(chance)
        args = [given.pop(place) for place in range(places)]
        try:
            calls.append(call(function, *args, **given))
        except ScheduleError as error:
            refused += 1
            if spoilt is None:
                assert "two keys" in str(error)
            elif "two keys" not in str(error):
                titles = [spoilt] if isinstance(spoilt, str) else [spoilt + 1, f"p{spoilt}"]
                assert any(f"argument {title} of {function.__name__}()" in str(error) for title in titles)
            assert "hunter2" not in str(error)
        else:
            assert spoilt is None
            expected.append(directly(function, args, given)[0])
    assert len(calls) > 350 > refused > 30
    for run, direct in zip(jobs.enqueue_many(calls), expected, strict=True):
        ended = jobs.wait(run.id, "60s")
        assert (ended.state, ended.reason) == ("succeeded", None), ended.attempts
        on_the_worker, returned = ended.result
        assert on_the_worker == direct
        assert picture(returned) == direct


def test_a_partial_update_stays_partial():
    sent = Patch(fullName="Ann")
    sent.tags.append("new")
    arrived = run_task(call(echo, sent))
    assert arrived.model_dump(exclude_unset=True) == {"name": "Ann"}
    assert (arrived.ticket, arrived.tags) == (sent.ticket, ["new"])


def test_a_week_added_to_a_time_keeps_its_hour():
    nine = datetime(2027, 3, 25, 9, tzinfo=ZoneInfo("Europe/Berlin"))
    assert (run_task(call(echo, nine)) + timedelta(weeks=1)).isoformat() == "2027-04-01T09:00:00+02:00"


@attrs.define
class Account:
    number: int = attrs.field(converter=lambda it: it + 1)


def test_an_attrs_class_is_not_converted_twice():
    assert run_task(call(echo, Account(1))).number == 2


@passes_first
def book(session, amount: Decimal, reference: str):
    return amount, reference


def test_a_decorator_that_passes_the_first_argument_shifts_no_type():
    assert picture(run_task(call(book, 5, "0012"))) == picture((5, "0012"))
    assert picture(run_task(book, args=["9.90", "0012"])) == picture((Decimal("9.90"), "0012"))

    @passes_first
    def unclear(session, amount: Decimal, reference: str = ""):
        return amount, reference

    assert run_task(unclear, kwargs={"amount": "1", "reference": "0012"}) == (Decimal(1), "0012")
    with pytest.raises(ScheduleError, match="give it in kwargs"):
        run_task(unclear, args=[5, "0012"])


@passes_first
@task("wrapped-outside", keep_result=True)
def wrapped_outside(session, number):
    return session, number


@scheduled("wrapped-between", at="2090-01-01", args=[3], keep_result=True)
@passes_first
@task
def wrapped_between(session, number):
    return session, number


def test_a_decorator_above_the_task_applies_however_it_is_named(jobs):
    jobs.enqueue(call(wrapped_outside, 1))
    jobs.enqueue("wrapped-outside", args=[2], keep_result=True)
    jobs.enqueue(call(wrapped_between, 3), keep_result=True)
    assert sorted(run.result for run in drain(jobs)) == [("session", 1), ("session", 2), ("session", 3)]
    other = functools.update_wrapper(functools.partial(wrapped_outside, 4), wrapped_outside)
    with pytest.raises(ScheduleError, match="would run the task without it"):
        jobs.enqueue(other)


def test_values_arrive_as_sent_by_name_and_through_an_export(jobs, cli, tmp_path):
    sent = {"z": {"inner": 1}, "colour": Colour.RED, "day": date(2027, 1, 4), "pair": (1, 2), "a": 0}
    jobs.upsert_schedule("a", at="2090-01-01", task=f"{__name__}:echo", args=[sent], keep_result=True)
    (tmp_path / "jobs.toml").write_text(cli("export").stdout)
    jobs.remove_schedule("a")
    assert cli("sync", "jobs.toml").returncode == 0
    jobs.trigger("a")
    assert picture(drain(jobs)[0].result) == picture(sent)


def test_a_new_order_reaches_the_task_but_is_no_update(jobs):
    def upsert(**bill):
        status = jobs.upsert_schedule("a", at="2090-01-01", task=call(echo, bill), keep_result=True).status
        jobs.trigger("a")
        return status, list(drain(jobs)[0].result)

    assert upsert(name="x", due=date(2027, 1, 4), amount=1) == ("created", ["name", "due", "amount"])
    assert upsert(amount=1, name="x", due=date(2027, 1, 4)) == ("unchanged", ["amount", "name", "due"])
    assert "changed" not in [entry.action for entry in jobs.audit("a")]
    assert upsert(amount=True, name="x", due=date(2027, 1, 4))[0] == "updated"


@dataclass(eq=False)
class Loose:
    content: Any


class Login(BaseModel):
    password: SecretStr


def circular():
    circle = []
    circle.append(circle)
    return circle


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (object, "type object cannot be stored"),
        (lambda: Login(password="hunter2"), "type SecretStr cannot be stored"),
        (lambda: (number for number in range(10**12)), "use list() of it"),
        (lambda: make_dataclass("Local", [])(), "could not find the class Local"),
        (lambda: datetime(2027, 1, 4, tzinfo=dateutil.tz.gettz("Europe/Berlin")), "zoneinfo.ZoneInfo"),
        (lambda: {1: "a", "1": "b"}, "two keys"),
        (lambda: "\ud800", "not valid Unicode"),
        (lambda: 10**5000, "too long"),
        (lambda: "é" * 200_000, "256 KiB"),
        (lambda: functools.reduce(lambda it, _: [Loose(it)] * 1000, range(10), 0), "256 KiB"),
        (circular, "nested more than 64 deep"),
    ],
)
def test_a_value_that_would_not_arrive_is_refused_at_the_call_by_name(make, why):
    with pytest.raises(ScheduleError, match=r"argument value of echo\(\)") as raised:
        call(echo, make())
    assert why in str(raised.value)
    assert "hunter2" not in str(raised.value)
    with pytest.raises(ScheduleError, match=r'kwargs\["user"\]'):
        Schedule("a", every="1h", kwargs={"user": make()})


def test_a_callable_that_cannot_be_a_task_is_refused():
    with pytest.raises(ScheduleError, match="call it from a function"):
        call(make_dataclass("Job", [], namespace={"__call__": echo})())


@pytest.fixture
def deploy(monkeypatch):
    """Puts a class in a module, in place of the one of that name."""
    monkeypatch.setitem(sys.modules, "shapes", module := ModuleType("shapes"))

    def deploy(kind):
        kind.__module__ = "shapes"
        setattr(module, kind.__name__, kind)
        return kind

    return deploy


@pytest.mark.parametrize(
    "make",
    [
        lambda **fields: create_model("Order", **fields),
        lambda **fields: make_dataclass(
            "Order", [(name, *(it if type(it) is tuple else [it])) for name, it in fields.items()]
        ),
    ],
)
def test_a_waiting_call_outlasts_changes_to_its_class(deploy, make):
    waiting = call(echo, deploy(make(id=int))(id=7))
    deploy(make(id=int, note=(str, "none")))
    assert vars(run_task(waiting)) == {"id": 7, "note": "none"}

    deploy(make(id=int, total=int))
    with pytest.raises(ScheduleError, match=r"argument value of echo.*needs the field total"):
        run_task(waiting)

    del sys.modules["shapes"].Order
    with pytest.raises(ScheduleError, match="no class shapes:Order"):
        run_task(waiting)

    moved = make(id=int)
    waiting._function = lambda value: value
    waiting._function.__annotations__ = {"value": list[moved] | moved}
    assert type(run_task(waiting)) is moved


def test_stored_types_make_no_client_import_or_call_anything(jobs, rig):
    for shape in (
        ["object", "this:Zen", {}],
        ["object", "subprocess:Popen", {}],
        ["enum", "os:system", None],
    ):
        run = jobs.enqueue("t")
        rig.take().finish(value=f'{{"args": "true"}}\n{json.dumps(shape)}')
        assert jobs.get_run(run.id).result == {"args": "true"}
    assert "this" not in sys.modules


@task
def remember(step: Any):
    return step if (last := current_run().last_result) is None else last + step


def test_the_last_result_comes_back_as_it_was_returned_or_raises(jobs):
    def run(value, **fields):
        jobs.enqueue(call(remember, value), attempts=1, **fields)
        [ended] = drain(jobs)
        return ended.attempts[0].error or ended.result

    assert "Set keep_result=True" in run(1)
    assert run(date(2027, 1, 4), keep_result=True) == date(2027, 1, 4)
    assert run(timedelta(days=1), keep_result=True) == date(2027, 1, 5)
    jobs.remove_schedule("remember")
    assert run("x" * 70_000, keep_result=True) is None
    assert "could not be kept" in run("y", keep_result=True)


def test_a_follower_gets_a_typed_result_and_is_told_of_one_that_was_not_kept(jobs):
    seen = []

    @task("reads-upstream")
    def follower():
        try:
            seen.append(current_run().upstream)
        except StateError as error:
            seen.append(str(error))

    jobs.upsert_schedule("reads-upstream", follows="first")
    for value in (order := uuid4(), "x" * 70_000):
        jobs.upsert_schedule("first", at="2090-01-01", task=call(echo, value), keep_result=True)
        jobs.trigger("first")
        drain(jobs)
    assert (seen[0], type(seen[0]["first"])) == ({"first": order}, UUID)
    assert 'upstream["first"] is not known' in seen[1]


def nested(depth):
    return functools.reduce(lambda inner, _: [inner], range(depth), [])


def test_results_are_shown_as_json_and_one_that_is_too_deep_breaks_no_listing(jobs, rig, cli):
    jobs.enqueue(call(nested, 600), keep_result=True)
    jobs.enqueue(call(echo, Loose(Decimal("9.90"))), keep_result=True)
    deep, typed = drain(jobs)
    assert (deep.state, deep.result, "nested more than 64 deep" in deep.reason) == ("succeeded", None, True)
    assert typed.result.content == Decimal("9.90")
    jobs.enqueue("stored-earlier")
    rig.take().finish(value=json.dumps(nested(600)))
    assert cli("runs").returncode == 0
    assert '{"content": "9.90"}' in cli("runs", typed.task).stdout
    assert "nested more than 64 deep" in cli("runs", "stored-earlier", "--json").stdout
