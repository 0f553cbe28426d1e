"""Each option of @task, however the task is named: it holds, a given value wins, and a change reaches waiting runs."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import pytest
import tomli_w
from click.testing import CliRunner

from jobtick import call, task
from jobtick.cli import main as program
from jobtick.formats.jobs_folder import load_files
from jobtick.model.keywords import TaskKeywords

RUNS = 6
QUEUES = ("jobs", "mail", "bulk")
SCHEDULE = {"cron": "0 0 1 1 *", "overlap": "allow"}


def charge():
    pass


# What each option does to the runs, as seen from outside.


def take_all(rig):
    return list(iter(lambda: rig.take(QUEUES), None))


def queues_used(rig):
    return [queue for queue in QUEUES if rig.take([queue])]


def attempts_made(rig):
    return max(run.attempt for run in rig.work("failed"))


def minutes_until_the_retry(rig):
    return round(rig.take().finish("failed").retry_in / timedelta(minutes=1) / 1.05)


def before_a_later_run(**fields):
    """How many of ours start before a run of another task that comes after them."""

    def observe(rig):
        rig.jobs.enqueue("other", **fields)
        return [hand.run.task for hand in take_all(rig)].index("other")

    return observe


def started_together(rig):
    return len(take_all(rig))


def held_back_by(**limits):
    """Which of the names "a" and "b" another task's run has to wait for, once ours have started."""

    def observe(rig):
        assert take_all(rig)
        for name in "ab":
            rig.jobs.enqueue(name, **{field: value.format(name) for field, value in limits.items()})
        return sorted({"a", "b"} - {hand.run.task for hand in take_all(rig)})

    return observe


def kept(result):
    def observe(rig):
        while hand := rig.take():
            hand.finish(result)
            rig.sleep("1ms")
        return len(rig.jobs.runs(state=result))

    return observe


def failures_kept(rig):
    """An enqueued run's failure outlasts the count until it is dismissed."""
    kept("failed")(rig)
    for run in rig.jobs.runs(state="failed"):
        rig.jobs.dismiss(run.id)
    return len(rig.jobs.runs(state="failed"))


def hours_kept(rig):
    rig.work()
    hours = 0
    while hours < 5 and rig.jobs.runs(state="succeeded"):
        rig.tick("1h")
        hours += 1
    return hours


def minutes_until_slow(rig):
    hand, minutes = rig.take(), 0
    while minutes < 5 and "slow" not in [each.kind for each in rig.jobs.check()]:
        rig.sleep("61s")
        hand.renew()
        rig.tick()
        minutes += 1
    return minutes


class Option(NamedTuple):
    observe: object
    first: tuple  # a value, and what is then seen
    second: tuple  # the default value, where that can be given
    beside: dict = {}  # noqa: RUF012 - other options that it needs


OPTIONS = {
    "queue": Option(queues_used, ("mail", ["mail"]), ("bulk", ["bulk"])),
    "priority": Option(before_a_later_run(), ("high", RUNS), ("normal", 1)),
    "fair_key": Option(before_a_later_run(fair_key="a"), ("a", RUNS), ("b", 1)),
    "attempts": Option(attempts_made, (1, 1), (5, 5), {"backoff": "0s"}),
    "backoff": Option(minutes_until_the_retry, ("5m", 5), ("10s", 0)),
    "backoff_max": Option(
        lambda rig: minutes_until_the_retry(rig) // 50, ("5m", 0), ("1h", 1), {"backoff": "3h"}
    ),
    "timeout": Option(lambda rig: rig.take().schedule.timeout.seconds, ("7s", 7), ("1m", 60)),
    "max_duration": Option(minutes_until_slow, ("1m", 1), ("3m", 3)),
    "lock": Option(held_back_by(lock="{}"), ("a", ["a"]), ("b", ["b"])),
    "lock_size": Option(started_together, (3, 3), (1, 1), {"lock": "db"}),
    "rate": Option(started_together, ("2/h", 2), ("4/h", 4)),
    "rate_key": Option(held_back_by(rate="1/h", rate_key="{}"), ("a", ["a"]), ("b", ["b"]), {"rate": "1/h"}),
    "keep_succeeded": Option(kept("succeeded"), (2, 2), (10, RUNS)),
    "keep_failed": Option(failures_kept, (2, 2), (20, RUNS), {"attempts": 1}),
    "keep_for": Option(hours_kept, ("1h", 1), ("3h", 3), {"keep_succeeded": 0}),
    "keep_result": Option(lambda rig: rig.take().schedule.keep_result, (True, True), (False, False)),
}


def command(url, *words, **fields):
    for name, value in fields.items():
        flag = f"--{name.replace('_', '-')}"
        words += (flag,) * value if isinstance(value, bool) else (flag, str(value))
    done = CliRunner().invoke(program, [*words, "--url", url])
    assert done.exit_code == 0, done.output


def from_a_file(jobs, folder, fields):
    (folder / "jobs.toml").write_text(
        tomli_w.dumps({"schedules": {"s": {"task": "charge", **SCHEDULE, **fields}}})
    )
    jobs.sync(load_files(folder / "jobs.toml").schedules)


PATH = f"{__name__}:charge"
# Each takes `jobs`, `url`, a folder and the given fields.
# A way "of" something has the function, and a way "by" something does not.
WAYS = {
    "enqueue of the function": lambda jobs, _, __, given: jobs.enqueue(charge, **given),
    "enqueue of a call": lambda jobs, _, __, given: jobs.enqueue(call(charge).options(**given)),
    "schedule of the function": lambda jobs, _, __, given: jobs.upsert_schedule(
        "s", task=charge, **SCHEDULE, **given
    ),
    "schedule of a call": lambda jobs, _, __, given: jobs.upsert_schedule(
        "s", task=call(charge), **SCHEDULE, **given
    ),
    "enqueue by name": lambda jobs, _, __, given: jobs.enqueue("charge", **given),
    "enqueue by alias": lambda jobs, _, __, given: jobs.enqueue("bill", **given),
    "enqueue by path": lambda jobs, _, __, given: jobs.enqueue(PATH, **given),
    "enqueue by command": lambda _, url, __, given: command(url, "enqueue", "charge", **given),
    "schedule by name": lambda jobs, _, __, given: jobs.upsert_schedule(
        "s", task="charge", **SCHEDULE, **given
    ),
    "schedule by its id": lambda jobs, _, __, given: jobs.upsert_schedule("charge", **SCHEDULE, **given),
    "schedule by alias": lambda jobs, _, __, given: jobs.upsert_schedule(
        "s", task="bill", **SCHEDULE, **given
    ),
    "schedule by command": lambda _, url, __, given: command(
        url, "upsert", "s", task="charge", **SCHEDULE, **given
    ),
    "schedule by jobs.toml": lambda jobs, _, folder, given: from_a_file(jobs, folder, given),
}


def test_the_table_has_every_option():
    assert OPTIONS.keys() == TaskKeywords.__annotations__.keys()


@pytest.mark.sampled(32)
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", OPTIONS)
def test_an_option_holds_unless_it_is_given_and_follows_its_declaration(
    rig, jobs, redis, url, tmp_path, no_tasks, name, way
):
    observe, (first, by_first), (second, by_second), beside = OPTIONS[name]

    def deploy(value):
        no_tasks()
        task("charge", aliases=["bill"], **beside, **{name: value})(charge)
        rig.publish()
        if " by " in way:
            no_tasks()  # the client does not have it

    def make_runs(**given):
        redis.flushall()
        rig.set(datetime.now(UTC))
        deploy(first)
        for _ in range(RUNS if way.startswith("enqueue") else 1):
            WAYS[way](jobs, url, tmp_path, given)
        rig.set(datetime.now(UTC))  # which is the time that a command has gone by
        for schedule in jobs.get_schedules():
            for _ in range(RUNS):
                rig.sleep("1ms")
                jobs.trigger(schedule.id)

    make_runs()
    assert observe(rig) == by_first
    if not (second is False and "command" in way):  # a flag cannot say no
        make_runs(**{name: second})
        assert observe(rig) == by_second
    make_runs()
    deploy(second)
    assert observe(rig) == by_second
