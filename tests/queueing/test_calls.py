"""Options on @task, aliases, and typed arguments."""

import functools
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import pytest

from jobtick import Schedule, ScheduleError, call, task
from jobtick.testing import run_task
from queueing import tasks
from queueing.tasks import Customer, Line, Plan, charge
from support.kinds import at_both
from support.programs import program

ORDER, NOON = uuid4(), datetime(2027, 1, 4, 12, 0, 0, 123456, tzinfo=UTC)
CUSTOMER = Customer(id=uuid4(), born=date(1990, 2, 1), fullName="Zoë", lines=[Line(uuid4(), Decimal("0.10"))])


def echo_of(annotation):
    def echo(value):
        return value

    echo.__annotations__ = {} if annotation is None else {"value": annotation}
    return echo


@at_both
def test_a_uuid_a_time_a_decimal_and_a_model_reach_a_worker_as_they_were_sent(jobs, worker):
    worker()
    sent = {"order": ORDER, "at": NOON, "amount": Decimal("19.90"), "customer": CUSTOMER}
    made = call(charge, ORDER, NOON, amount=sent["amount"], customer=CUSTOMER)
    jobs.upsert_schedule("rent", cron="0 9 1 * *", task=made)
    for run in (jobs.enqueue(made), jobs.trigger("rent"), jobs.enqueue(charge, kwargs=sent)):
        assert jobs.wait(run.id, "30s").result == {name: repr(value) for name, value in sent.items()}
    assert jobs.runs("rent")[0].args == [str(ORDER), "2027-01-04T12:00:00.123456Z"]


def test_json_is_converted_under_a_name_or_an_alias_and_from_the_command_line(jobs, worker, cli):
    worker()
    sent = [str(ORDER), NOON.isoformat(), "9.90"]
    runs = [jobs.enqueue(name, args=sent).id for name in ("charge", "bill", "queueing.tasks:charge")]
    runs.append(json.loads(cli("enqueue", "charge", "--args", json.dumps(sent), "--json").stdout)["id"])
    runs.append(jobs.enqueue("charge", args=[ORDER, NOON, "9.90"]).id)
    for run in runs:
        result = jobs.wait(run, "30s").result
        assert (result["order"], result["amount"]) == (repr(ORDER), "Decimal('9.90')")


def test_a_call_of_json_values_arrives_unconverted_also_through_an_export(jobs, worker, cli, tmp_path):
    worker()
    made = call(charge, str(ORDER), "noon", "9.90")
    jobs.upsert_schedule("rent", cron="0 9 1 * *", task=made)
    (tmp_path / "jobs.toml").write_text(cli("export").stdout)
    jobs.remove_schedule("rent")
    assert cli("sync", "jobs.toml").returncode == 0
    for run in (jobs.enqueue(made), jobs.trigger("rent"), jobs.enqueue(call(charge, ORDER, NOON, "9.90"))):
        assert jobs.wait(run.id, "30s").result["amount"] == "'9.90'"


def test_an_annotation_that_json_has_changes_and_refuses_nothing():
    @task("plainly-annotated")
    def plain(count: int, names: list[str], rows: dict[str, float], amount: Decimal):
        return count, names, rows, amount

    given = ["7", None, {"a": 1}]
    assert run_task("plainly-annotated", args=[*given, "1.5"]) == (*given, Decimal("1.5"))


def test_a_file_or_a_stored_schedule_that_has_typed_still_opens(jobs, redis, cli, tmp_path):
    text = '[defaults]\ntyped = true\n[schedules.rent]\nevery = "1h"\nargs = [1]\ntyped = true\n'
    (tmp_path / "jobs.toml").write_text(text)
    assert cli("sync", "jobs.toml").returncode == 0
    redis.hset("jobs:definitions", "rent", '{"every":"1h"}\n{"args":[1],"typed":true}')
    assert jobs.get_schedule("rent").to_dict() == {"every": "1h", "args": [1]}
    assert jobs.upsert_schedule("rent", every="1h", args=[1]).status == "unchanged"


def test_an_argument_that_no_longer_fits_fails_the_run_by_name(jobs, worker):
    worker()
    run = jobs.enqueue("charge", args=["seven", "noon", "1.0"], attempts=1)
    assert "argument order of charge()" in jobs.wait(run.id, "30s").attempts[0].error


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Plan, Plan.PAID),
        (date, date(2027, 2, 28)),
        (time, time(9, 30)),
        (timedelta, timedelta(days=2, microseconds=5)),
        (datetime, datetime(2027, 1, 4, 9)),  # noqa: DTZ001
        (Decimal, Decimal("1E-30")),
        (bytes, b"\xff\x00"),
        (Path, Path("/srv/report.csv")),
        (Line, Line(ORDER, Decimal("2.50"))),
        (list[Customer], [CUSTOMER]),
        (dict[UUID, set[int]], {ORDER: {1, 2}}),
        (tuple[int, Plan], (1, Plan.FREE)),
        (UUID | None, None),
        ("UUID", ORDER),
        (UUID | str, "either"),
        (Iterable[int], [1, 2]),
        ("NotImported", {"plain": [1.5, True]}),
        (None, {"plain": [1.5, None]}),
    ],
)
def test_a_value_arrives_from_a_call_and_from_json_by_its_annotation(annotation, value):
    arrived = run_task(call(echo_of(annotation), value))
    assert (arrived, type(arrived)) == (value, type(value))
    as_json = Schedule("a", every="1h", args=[value]).args
    arrived = run_task(echo_of(annotation), args=as_json)
    assert (arrived, type(arrived)) == (value, type(value))


def test_a_time_in_a_repeated_hour_keeps_its_instant_and_offset():
    second = datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin"))
    assert run_task(call(echo_of(datetime), second)).isoformat() == "2026-10-25T02:30:00+01:00"


def test_starred_parameters_and_decorated_functions_are_converted():
    def with_session(function):
        return functools.wraps(function)(lambda *args, **kwargs: function(*args, session="open", **kwargs))

    @with_session
    def tag(first: Plan, /, *ids: UUID, session, **prices: Decimal):
        return first, ids, session, prices

    assert run_task(tag, args=[1, str(ORDER)], kwargs={"net": "1"}) == (
        Plan.FREE,
        (ORDER,),
        "open",
        {"net": Decimal(1)},
    )


def test_json_that_does_not_fit_its_annotation_is_refused_by_name():
    for annotation, value, why in [
        (int, "hunter2", "Expected `int`"),
        (Customer, {"id": "hunter2"}, "does not fit"),
    ]:
        with pytest.raises(ScheduleError, match=r"argument value of echo\(\)") as raised:
            run_task(echo_of(annotation), args=[value])
        assert why in str(raised.value)
        assert "hunter2" not in str(raised.value)


def test_a_call_is_held_to_the_signature_and_to_a_function_that_a_worker_can_find(jobs):
    with pytest.raises(ScheduleError, match=r"charge\(\).*missing.*'amount'"):
        call(charge, ORDER, NOON)
    with pytest.raises(ScheduleError, match="mark it with @task"):
        jobs.enqueue(call(echo_of(int), 1))
    with pytest.raises(ScheduleError, match="Both a call and args"):
        jobs.enqueue(call(tasks.child, 1), args=[2])
    assert jobs.enqueue(call(json.dumps, [1])).task == "json:dumps"


def test_a_definition_holds_the_nearest_option_that_was_given_and_none_that_is_declared():
    @task("limited", attempts=3, queue="billing", lock_size=4)
    def limited():
        pass

    def schedule(work, **fields):
        return Schedule("a", every="1h", task=work, **fields).to_dict()

    base = {"every": "1h", "task": "limited"}
    assert schedule(limited) == schedule("limited") == base
    assert schedule(call(limited).options(attempts=2), lock="db") == {
        **base,
        "attempts": 2,
        "lock": "db",
    }
    assert schedule(call(limited).options(attempts=2), attempts=5) == base
    with pytest.raises(ScheduleError, match='no option "delay"'):
        schedule(call(limited).options(delay="1h"))


def test_in_a_batch_each_calls_options_win(jobs, rig):
    jobs.enqueue_many([call(tasks.child, 1), call(tasks.child, 2).options(queue="own")], queue="common")
    assert [rig.take([queue]).schedule.args for queue in ("common", "own")] == [[1], [2]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"atempts": 3}, 'Did you mean "attempts"'),
        ({"rate": "fast"}, "50/s"),
        ({"aliases": "old"}, "list of names"),
        ({"retry_on": (OSError, "KeyError")}, 'retry_on: "KeyError".*classes of exceptions'),
    ],
)
def test_a_bad_option_is_refused_where_the_task_is_declared(options, message):
    with pytest.raises(ScheduleError, match=message):
        task("any", **options)


def test_an_alias_cannot_take_another_tasks_name():
    with pytest.raises(ScheduleError, match='"charge" is already'):
        task("newcomer", aliases=["charge"])(lambda: None)


PROGRAM = """\
from datetime import date
from decimal import Decimal
from pathlib import Path
from uuid import UUID, uuid4

from jobtick import Call, Scheduler, call, current_run, next_runs, scheduled, task


@task("charge", attempts=3)
async def charge(order: UUID, amount: Decimal) -> None: ...


jobs = Scheduler()
jobs.enqueue(call(charge, uuid4(), amount=Decimal(1)).options(key="k"), delay="1h")
jobs.upsert_schedule("rent", every="1d", task=call(charge, uuid4(), Decimal(1)))
jobs.upsert_schedule("once", at=date(2027, 1, 4), command="ls", cwd=Path("/"), tags={"a"})
jobs.backfill("rent", date(2027, 1, 4), date(2027, 1, 5), force=True)
next_runs(cron="@daily", start=date(2027, 1, 4), after=date(2027, 1, 4))
call(scheduled("rent", every="1d")(charge), uuid4())  # wrong
scheduled("rent", every="1d", command="ls")  # wrong
call(charge, "seven", Decimal(1))  # wrong
call(charge, uuid4())  # wrong
call(charge, uuid4(), total=Decimal(1))  # wrong
call(charge, uuid4(), Decimal(1)).options(dely="1h")  # wrong


def price(order: int) -> Decimal:
    return Decimal(order)


async def tax(order: int) -> float:
    return order / 5


async def long_run(any_call: Call) -> None:
    run = current_run()
    prices: list[Decimal] = run.gather("a", (call(price, each).options(key="k") for each in range(3)))
    taxes: list[float] = await run.agather("b", [call(tax, 1)])
    total: Decimal = run.step("c", price, 1) + await run.astep("d", price, len(prices))
    rate: float = await run.astep("e", tax, len(taxes))
    run.step("f", price, total)  # wrong
    await run.astep("g", tax, rate)  # wrong
    run.step("h", price, 1).upper()  # wrong
    run.gather("i", [call(tax, 1)])[0].upper()  # wrong
"""
WRONG = {number for number, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}


@pytest.mark.slow
@pytest.mark.parametrize("checker", ["mypy", "pyright"])
def test_a_type_checker_refuses_a_call_with_a_wrong_argument(tmp_path, checker):
    (tmp_path / "app.py").write_text(PROGRAM)
    if checker == "mypy":
        argv, path = [sys.executable, "-m", "mypy", "--strict"], os.environ["PATH"]
    else:
        pyright = program("pyright", "pyright")
        argv, path = (
            [pyright, "--pythonpath", sys.executable],
            f"{pyright.parent}{os.pathsep}{os.environ['PATH']}",
        )
    env = {**os.environ, "PATH": path}
    said = subprocess.run([*argv, "app.py"], cwd=tmp_path, env=env, capture_output=True, text=True).stdout
    assert set(map(int, re.findall(r"app\.py:(\d+)\S* (?:- )?error", said))) == WRONG, said
