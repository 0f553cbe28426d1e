"""Stores that the releases filled with runs in every state, on a clock that the tests move."""

import itertools
import json
import re
from collections import Counter
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache
from typing import NamedTuple

import pytest
from redis import Redis

from faults.observing import contents
from jobtick import Scheduler, StoreError
from jobtick.runtime.embedded import EmbeddedServer
from jobtick.store.history import timeline
from jobtick.store.migrations import timings
from jobtick.store.migrations.migration import migrate
from jobtick.store.monitoring.snapshot import hourly_endings
from jobtick.store.runs.attempts import Holder, Wanted, exchange
from jobtick.timing.instants import from_ms, to_ms
from releases.release import FIRST, SECOND, Release
from releases.view import narrowed, view
from support import invariants
from support.listening import HandWatchdog, Listener
from support.processes import Processes
from support.rig import MONDAY

pytestmark = [pytest.mark.long, pytest.mark.single_server("the stores are filled on one")]

# Of tasks, and of removed schedules.
NAMES = [
    *(
        "awaited",
        "backing-off",
        "called-off",
        "cleared",
        "counted",
        "delayed",
        "dismissed",
        "doomed",
        "dropped",
    ),
    *(
        "dying",
        "isolated",
        "keyed",
        "mail",
        "noticed",
        "permits",
        "pools",
        "rated",
        "ready",
        "refused",
        "removed",
    ),
    *("replaced", "retried", "sum", "unannounced", "unheard", "waiter"),
]
# For each store: the release that fills it, how many runs wait for one lock, and how many steps of its own migration
# the second release then takes.
STORES = {
    "format 1": (FIRST, 7, 0),
    "format 2": (SECOND, 7, 0),
    "format 1, cut short among the locks": (FIRST, 510, 2),
    "format 1, cut short among the tasks": (FIRST, 7, 5),
    "format 2 from format 1": (FIRST, 7, 100),
}
every_store = pytest.mark.parametrize("name", STORES)
each_format = pytest.mark.parametrize("name", ["format 1", "format 2"])
format_2 = pytest.mark.parametrize("name", ["format 2"])


class Store(NamedTuple):
    keys: dict
    view: dict
    notes: dict  # the filler's


@pytest.fixture(scope="module")
def filled(packages_of, tmp_path_factory):
    folder = tmp_path_factory.mktemp("filling")

    @cache
    def filled(name):
        commit, waiters, steps = STORES[name]
        first, second = (
            Release(packages_of(each), processes, server.url, folder) for each in (commit, SECOND)
        )
        redis.flushall()
        notes, seen = first.answer(
            f"from releases.filling import Format{1 if commit == FIRST else 2}Filler as Filler",
            "from releases.view import view",
            f"[Filler(jobs).fill({waiters}), view(jobs, {NAMES})]",
        )
        if steps:
            second.api(
                "import datetime, sys, jobtick.testing, jobtick.store.migration",
                f"jobtick.testing.set_time(jobs, datetime.datetime.fromisoformat('{notes['now']}'))",
                f"left = iter(range({steps - 1}, -1, -1))",
                "jobs._link.run(jobtick.store.migration.migrate(jobs._link, lambda _: next(left) or sys.exit()))",
            )
            assert redis.hget("jobs:meta", "format") == (b"1-to-2" if "cut short" in name else b"2")
        return Store(contents(redis), seen, notes)

    with (
        EmbeddedServer(folder) as server,
        Processes(folder) as processes,
        Redis.from_url(server.url) as redis,
    ):
        yield filled


@pytest.fixture
def put_back(filled, name, redis, rig):
    def put_back():
        redis.flushall()
        for key, value in filled(name).keys.items():
            redis.restore(key, 0, value)
        rig.set(datetime.fromisoformat(filled(name).notes["now"]))
        return filled(name)

    return put_back


@pytest.fixture
def store(put_back, rig):
    """It has been migrated."""
    store = put_back()
    rig.link.run(migrate(rig.link))
    return store


def assert_whole(jobs, redis, store):
    seen = narrowed(view(jobs, NAMES), like=store.view)
    # The permits that were reserved for its first runs are free now.
    for found, stored in zip(
        seen["runs"].get("permits", ()), store.view["runs"].get("permits", ()), strict=True
    ):
        found["reason"] = found["reason"] or stored["reason"]
    assert seen == store.view
    assert invariants.faults(redis) == []


def work_off(rig, redis):
    """Let hours pass, in which every attempt succeeds. Gives the attempts."""
    done = []
    for pause in ["1s"] * 95 + ["15m"] * 10:  # the first outlast the fence of a dead lock holder
        rig.tick(pause)
        queues = sorted(key.decode().removeprefix("rq:queue:") for key in redis.smembers("rq:queues"))
        while hand := rig.take(queues):
            done.append((hand.run.schedule_id, hand.run.attempt, *hand.schedule.args))
            hand.finish()
    return done


@every_store
def test_clients_see_all_that_they_saw(jobs, redis, store):
    states = {run["state"] for runs in store.view["runs"].values() for run in runs}
    assert states == {*invariants.ACTIVE, *invariants.ENDINGS} - {"waiting"}  # which no release had
    assert_whole(jobs, redis, store)


@every_store
def test_nothing_of_the_old_format_is_left(redis, store):
    gone = (
        "apart",
        "latest",
        "promised",
        "queued",
        "lock",
        "migration",
        "offers",
        "printed",
        "shelf",
        "unsummed",
    )
    keys = [key.decode() for key in redis.keys("jobs:*")]
    assert [
        key
        for key in keys
        if re.match(r"jobs:(?!line:).*\t", key) or key.split(":")[1] in gone + invariants.ENDINGS
    ] == []
    assert redis.keys("jobs:line:lock:*") + redis.keys("jobs:line:rate:*") + redis.keys("rq:job:*") == []
    assert redis.keys("rq:queue:*") == []
    for key in keys:
        read = {b"hash": redis.hkeys, b"zset": lambda key: redis.zrange(key, 0, -1)}.get(
            redis.type(key), lambda key: []
        )
        names = [name for name in read(key) if name.count(b"\t") != 4]  # those are lines
        assert [name for name in names if re.search(rb"(^|[: ])\t", name)] == []
    runs = {id.decode(): json.loads(text) for id, text in redis.hgetall("jobs:runs").items()}
    assert not any(
        redis.hexists("jobs:retired", f"{run['rev']}:users") for run in runs.values() if "task" in run
    )
    assert not runs.keys() & {each.decode() for each in redis.zrange("jobs:expiring", 0, -1)}


@every_store
def test_a_listing_by_time_finds_the_old_runs(jobs, store):
    traces = ("cleared", "removed")
    old = {run["id"] for id, runs in store.view["runs"].items() for run in runs if id not in traces}
    delayed = {run.id for run in jobs.runs("delayed")} if store.view["runs"]["delayed"] else set()
    old |= {run.id for run in jobs.runs("given-up")}  # which is in no view, since it is now listed as failed
    assert {run.id for run in jobs.runs(since=MONDAY, limit=1000)} == old - delayed
    successes = jobs.runs(since=MONDAY, state="succeeded")
    ends = [run.attempts[-1].finished_at for run in successes]
    assert ends == sorted(ends, reverse=True)
    for place in (5, 25):
        assert jobs.runs(since=ends[place], state="succeeded") == successes[: place + 1]


@every_store
def test_listings_and_hourly_counts_say_how_far_back_they_are_whole(jobs, rig, store, name):
    def whole_since(id):
        return from_ms(rig.link.run(timeline.runs_since([id], MONDAY, None, 100)).whole_since)

    oldest = jobs.runs("plain")[-1].attempts[0].finished_at
    assert oldest <= whole_since("plain") <= oldest + timedelta(seconds=1)
    assert whole_since("wordy") == whole_since("missed") == MONDAY
    hours, hour = rig.link.run(hourly_endings()), to_ms(MONDAY) // 3_600_000
    assert (hours.first, [*hours.endings]) == ((0, [hour]) if name == "format 2" else (hour, []))


@every_store
def test_every_run_that_was_under_way_ends_and_none_twice(jobs, rig, redis, store, name):
    done = work_off(rig, redis)
    waiters = [("waiter", 1, number) for number in range(STORES[name][1])]
    expected = [
        ("backing-off", 2),
        ("dying", 2),
        ("cron", 1),
        ("locked-out", 1),
        ("queued", 1),
        ("queued", 1),
    ]
    expected += [("ready", 1, 7), ("retried", 2), ("retrying", 2), ("running", 2), *waiters]
    if name == "format 2":
        expected += [("delayed", 1), ("follower", 1), ("isolated", 2), ("rated", 1, 1), ("rated", 1, 2)]
        expected += [*(("permits", 1, number) for number in range(3)), ("replaced", 1, "second")]
    assert Counter(done) == Counter(expected)
    assert [each for each in done if each[0] == "waiter"] == waiters
    assert [run for state in invariants.ACTIVE for run in jobs.runs(state=state)] == []
    assert invariants.faults(redis) == []


@every_store
def test_only_failures_that_were_open_are_retried(jobs, rig, redis, store, name):
    """In format 1 any success resolved a task's earlier failures."""
    assert jobs.retry_failed("mail") == (3 if name == "format 2" else 2)
    first, last = reversed(jobs.runs("failing", state="failed"))
    jobs.resume("failing")
    for run, still_failing in ((first, True), (last, False)):
        jobs.retry(run.id)
        rig.take(["failing"]).finish()
        assert jobs.get_schedule("failing").failing == still_failing
    work_off(rig, redis)
    assert not {"mail", "retried"} & {problem.schedule for problem in jobs.check()}


@each_format
def test_a_slot_that_is_failing_under_missed_all_becomes_unresolved(jobs, store, name):
    latest, made_good = jobs.runs("billing", state="failed")
    assert (jobs.dismiss(made_good.id), jobs.dismiss(latest.id)) == (0, 1)
    assert jobs.get_run(latest.id).reason.endswith("dismissed")
    assert not jobs.get_schedule("billing").failing


@format_2
def test_a_failure_whose_retry_was_cancelled_is_listed_and_has_its_key(jobs, store):
    [run] = jobs.runs("given-up", state="failed")
    assert jobs.enqueue("given-up", key="k").id == run.id


@every_store
def test_no_alert_is_sent_twice_and_none_is_lost(jobs, rig, store, name):
    ops, down = Listener("ops"), Listener("down")
    watchdog = HandWatchdog(rig, ops, down)
    watchdog.round(2)
    names = ["unheard", "retried", *["noticed", "unannounced"] * (name == "format 2")]
    unheard = [("firing", each) for each in names]
    assert (sorted(ops.story()), ops.story("missed")) == (sorted(unheard), [])
    assert (sorted(down.story()), down.story("missed")) == (sorted([("firing", "refused"), *unheard]), [])
    ops.heard.clear()
    for id in ("mail", "failing"):
        assert ["ops", "firing", "failed", id] in store.notes["sent"]
        jobs.dismiss(id)
    watchdog.round(2)
    assert sorted(ops.story()) == [("resolved", "failing"), ("resolved", "mail")]


@each_format
def test_histories_go_on_under_their_counts_and_ages(jobs, rig, redis, store, name):
    def slots(id):
        return [run.scheduled_for for run in jobs.runs(id)]

    for id in ("plain", "long"):
        before = slots(id)
        jobs.resume(id)
        rig.tick("1m")
        rig.take([id]).finish(output="new\n")
        jobs.pause(id)
        assert slots(id)[1:] == before[:-1]
        assert [jobs.logs(run.id) for run in jobs.runs(id)] == ["new\n", *store.view["output"][id][:-1]]
    rig.tick("23h")
    assert [len(slots(id)) for id in ("mail", "pools")] == [4, 7 if name == "format 2" else 0]
    rig.tick("2h")
    assert [run.state for run in jobs.runs("mail")] == ["failed"] * (3 if name == "format 2" else 2)
    assert len(slots("counted")) == (0 if name == "format 2" else 3)  # as that release would have it
    rig.tick("31d")
    assert [len(slots(id)) for id in ("mail", "aged")] == ([3, 1] if name == "format 2" else [2, 0])
    assert invariants.faults(redis) == []


@format_2
def test_jitter_is_not_taken_for_lateness(jobs, store):
    """Each of them was taken 3 ms after it fell due."""
    assert {run._lateness for id in ("plain", "jittered", "changed") for run in jobs.runs(id)} == {3}


@format_2
def test_keys_results_and_notices_are_kept(jobs, rig, store):
    for task, key in [("keyed", "kept"), ("keyed", "outlined"), ("dropped", "a"), ("delayed", "later")]:
        assert jobs.enqueue(task, key=key).scheduled_for != rig.now
    assert jobs.dismiss("dropped") == 2
    assert jobs.enqueue("dropped", key="a").scheduled_for == rig.now
    jobs.enqueue("sum", queue="sum", keep_result=True)
    assert rig.take(["sum"]).run.last_result == 42
    awaited = jobs.wait(store.notes["awaited"])
    assert (awaited.schedule_id, awaited.origin, awaited.result) == ("awaited", "enqueue", "worth the wait")
    [notice] = rig.link.run(exchange(Holder("new", 15_000), (), Wanted([0], ["noticed"], notices=True))).taken
    assert (notice.run.schedule_id, notice.run.origin, notice.run.task) == ("noticed", "enqueue", "noticed")


@format_2
def test_pauses_end_and_followers_follow(jobs, rig, store):
    rig.tick("1h")
    assert rig.take(["follower"]).run.upstream == {"leader": "from the leader"}
    rig.set(MONDAY + timedelta(hours=5))
    rig.tick()
    rig.tick("4h")
    rig.take(["resting"]).finish()
    assert rig.take(["joiner"]).run.upstream == {"leader": "from the leader", "resting": None}


class Killed(BaseException):
    pass


@each_format
def test_whichever_step_it_is_killed_after_another_process_finishes_it(jobs, rig, redis, url, put_back):
    """Redis runs each step whole, so a kill can only come between two."""
    for steps in itertools.count(1):
        store, taken = put_back(), itertools.count(1)

        def die_at_last(done, steps=steps, taken=taken):
            if next(taken) == steps:
                raise Killed

        with suppress(Killed):
            rig.link.run(migrate(rig.link, die_at_last))
            break
        with pytest.raises(StoreError, match=r"is being migrated.*jobtick migrate"):
            jobs.enqueue("ready")
        with Scheduler(url) as other:
            other._link.run(migrate(other._link))
        assert_whole(jobs, redis, store)
    assert steps > 10


@each_format
def test_two_that_take_turns_migrate_it_once(jobs, rig, redis, url, put_back):
    """Between any two steps of one, the other takes one or two. So answers arrive for steps that are over."""
    store = put_back()
    with Scheduler(url) as other:
        steps, counts, answers = migrate(other._link), itertools.cycle([1, 2]), [None]

        def send(call):
            return (yield call)

        def let_the_other_go_on(done):
            with suppress(StopIteration):
                for _ in range(next(counts)):
                    answers.append(other._link.run(send(steps.send(answers[-1]))))

        rig.link.run(migrate(rig.link, let_the_other_go_on))
    assert len(answers) > 5
    assert_whole(jobs, redis, store)


@each_format
def test_it_goes_on_once_a_full_server_has_room(jobs, rig, redis, put_back):
    store, steps, refusals = put_back(), itertools.count(1), 0
    while redis.hget("jobs:meta", "format") != b"3":
        redis.config_set("maxmemory", 0)
        try:
            rig.link.run(migrate(rig.link, lambda done: next(steps) % 2 or redis.config_set("maxmemory", 1)))
        except StoreError as error:
            assert "maxmemory" in str(error)
            refusals += 1
    redis.config_set("maxmemory", 0)
    assert refusals > 2
    assert_whole(jobs, redis, store)


@each_format
def test_a_record_that_a_scan_gives_twice_is_converted_once(jobs, rig, redis, put_back):
    store, places, repeated = put_back(), [{"done": 0}], set()

    def go_back_a_page(done):
        place = json.loads(redis.hget("jobs:meta", "migration"))
        if place["done"] > places[-1]["done"] and places[-1]["step"] not in repeated:
            repeated.add(places[-1]["step"])
            redis.hset("jobs:meta", "migration", json.dumps(places[-1]))
        else:
            places.append(place)

    rig.link.run(migrate(rig.link, go_back_a_page))
    assert len(repeated) > 5
    assert_whole(jobs, redis, store)


@format_2
def test_a_record_that_joins_a_page_between_question_and_answer_is_asked_about(
    jobs, rig, put_back, monkeypatch
):
    answers, left_out = timings.answers, [1]

    def without_the_first_pack(hash, questions):
        return dict(list(answers(hash, questions).items())[left_out.pop() if left_out else 0 :])

    put_back()
    monkeypatch.setattr(timings, "answers", without_the_first_pack)
    rig.link.run(migrate(rig.link))
    assert not left_out
    assert {run._lateness for id in ("jittered", "changed") for run in jobs.runs(id)} == {3}


@each_format
def test_damaged_records_keep_nothing_else_from_being_migrated(jobs, rig, redis, put_back):
    store = put_back()
    redis.hset("jobs:definitions", "jittered", '{"every":"?","jitter":"30s","days_off":7}\n{}')
    redis.hset("jobs:states", mapping={"twice": "damaged", "\tcounted": "damaged"})
    redis.hset("jobs:runs", store.view["runs"]["cancelled"][0]["id"], "damaged")
    redis.hset("jobs:incidents", "failed:failing", "damaged")
    rig.link.run(migrate(rig.link))
    for id in ("plain", "mail", "counted", "failing", "jittered"):
        assert [run.id for run in jobs.runs(id)] == [run["id"] for run in store.view["runs"][id]]
    assert "failing" in [each.id for each in jobs.get_schedules(failing=True)]


@format_2
def test_prefixes_that_begin_with_this_one_are_left_alone(rig, redis, url, put_back):
    put_back()
    for prefix in ("jobs:notices", "jobs:ended", "jobs:route", "jobs:told"):
        with Scheduler(url, prefix) as neighbour:
            neighbour.upsert_schedule("theirs", every="1h")
    theirs = {key: value for key, value in contents(redis).items() if key.endswith((b":due", b":states"))}
    del theirs[b"jobs:due"], theirs[b"jobs:states"]
    rig.link.run(migrate(rig.link))
    assert len(theirs) == 8 and theirs.items() <= contents(redis).items()
