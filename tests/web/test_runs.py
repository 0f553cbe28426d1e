"""The runs of all schedules and tasks, and the counts for each hour."""

import random
from datetime import timedelta

import pytest

from alerting.outcomes import end, numbered, register
from jobtick import Schedule
from jobtick.store.history import timeline
from jobtick.store.monitoring.snapshot import take_snapshot
from queueing.batches import work_off
from support.rig import after


def walk(web, **query):
    """The ids on all pages."""
    found, cursor = [], None
    while True:
        page = web.get("/api/runs", query_string={**query, "cursor": cursor}).json
        found += (run["id"] for run in page["runs"])
        if not (cursor := page["cursor"]):
            return found


@pytest.mark.sampled(1)
@pytest.mark.parametrize("step", [1000, 2], ids=["in one step", "in many"])
def test_pages_of_runs_agree_with_the_histories(web, rig, jobs, monkeypatch, step):
    for name in ("_ENTRIES", "_OWNERS"):
        monkeypatch.setattr(timeline, name, step)
    dice, ids = random.Random(step), numbered(6)
    for place, id in enumerate(ids):
        register(
            rig,
            id,
            keep_succeeded=[2, 15][place % 2],
            keep_for=[None, None, "1d"][place % 3],
            tags=["db"] * (place < 3),
        )
    for _ in range(40):  # several end in each millisecond
        end(rig, dice.choice(["succeeded", "failed"]), *dice.sample(ids, 3), after="1m")
        jobs.enqueue_many(["mail"] * dice.randrange(4), attempts=1)
        rig.work(dice.choice(["succeeded", "failed"]))
    every = [run for id in [*ids, "mail"] for run in jobs.runs(id)]
    every.sort(key=lambda run: (run.attempts[-1].finished_at, run.id), reverse=True)
    assert walk(web, limit=25) == [run.id for run in every]
    for _ in range(8):
        since, until = after(f"{dice.randrange(20)}m"), after(f"{dice.randrange(20, 45)}m")
        state, (id, tag) = (
            dice.choice([None, "failed"]),
            dice.choice([(None, None), (None, "db"), ("mail", None)]),
        )
        expected = [
            run.id
            for run in every
            if since <= run.attempts[-1].finished_at < until
            and state in (None, run.state)
            and run.schedule_id in ([id] if id else ids[:3] if tag else [*ids, "mail"])
        ]
        query = {"since": since.isoformat(), "until": until.isoformat(), "state": state, "tag": tag, "id": id}
        assert walk(web, **query, limit=7) == expected


def test_successes_are_all_found_after_their_schedules_have_succeeded_again(web, rig, jobs):
    jobs.upsert_schedules(Schedule(id, every="1h") for id in numbered(450))
    for _ in range(2):
        rig.tick()
        work_off(rig, "succeeded")
        rig.sleep("1h")
    earlier = walk(web, until=after("30m").isoformat(), limit=200)
    assert len(set(earlier)) == len(earlier) == 450


def fail_twice(rig, ids):
    """Gives the ids of the first night's runs, and a time between the nights."""
    rig.jobs.upsert_schedules(Schedule(id, every="1d", immediately=True, attempts=1) for id in ids)
    rig.tick()
    first = work_off(rig, "failed")
    rig.sleep("12h")
    between = rig.now
    rig.tick("12h")
    assert len(work_off(rig, "failed")) == len(first) == len(ids)
    return first, between


def commands_for_a_page(web, redis, **query):
    redis.config_resetstat()
    assert len(web.get("/api/runs", query_string=query).json["runs"]) == 100
    return sum(each["calls"] for each in redis.info("commandstats").values())


@pytest.mark.parametrize("count", [150, pytest.param(6000, marks=pytest.mark.slow)])
def test_last_nights_failures_are_listed_exactly_and_at_one_cost_among_ten_times_the_schedules(
    web, rig, redis, count
):
    costs = []
    for size in (count, 10 * count):
        redis.flushall()
        rig.forget_data()
        earlier, between = fail_twice(rig, [f"s{number}" for number in range(size)])
        query = {"state": "failed", "until": between.isoformat(), "limit": 100}
        if size == count:
            assert sorted(walk(web, **query)) == sorted(earlier)
        costs.append(commands_for_a_page(web, redis, **query))
    assert costs[0] == costs[1]


def test_only_runs_that_have_left_a_history_are_said_to_be_gone(web, rig, jobs):
    register(rig, "poll", keep_failed=2)
    for _ in range(3):
        jobs.enqueue("mail", attempts=1)
        rig.work("failed")
        end(rig, "failed", "poll", after="1h")
    assert web.get("/api/runs?id=mail&until=90m").json["whole_since"] is None
    assert web.get("/api/runs?state=failed").json["whole_since"].startswith("2027-01-04T01:00:01")


def test_active_runs_are_found_wherever_they_wait(web, rig, jobs):
    register(rig, "turns", overlap="queue", tags=["db"])
    running = [
        jobs.trigger("turns"),
        jobs.enqueue("t", key="k"),
        jobs.enqueue("t", lock="l"),
        jobs.enqueue("t", rate="1/h"),
    ]
    retrying = [jobs.enqueue("flaky")]
    next(hand for hand in rig.take_many(5) if hand.run.task == "flaky").finish("failed")
    queued = [jobs.trigger("turns"), jobs.enqueue("t", key="k", replace=True), jobs.enqueue("t", lock="l")]
    assert rig.take() is None
    queued += [jobs.enqueue("t", rate="1/h"), jobs.enqueue("t", delay="1d"), jobs.enqueue("t", queue="other")]

    def ids(query, key="runs"):
        page = web.get(f"/api/runs?{query}").json
        assert not page["more"]
        return {run["id"] for run in page[key]}

    for state, runs in {"running": running, "queued": queued, "retrying": retrying}.items():
        assert ids(f"state={state}") == {run.id for run in runs}, state
    assert ids("tag=db", "active") == {running[0].id, queued[0].id}
    first = web.get("/api/runs").json
    assert ([run["state"] for run in first["active"]][:4], first["more_active"]) == (["running"] * 4, True)


def test_a_long_backlog_hides_none_of_a_tasks_running_runs(web, rig, jobs):
    jobs.enqueue_many(["t"] * 1000, queue="stuck")
    rig.sleep("1s")
    run = jobs.enqueue("t")
    rig.take()
    page = web.get("/api/runs?id=t&since=1h&state=running").json
    assert [each["id"] for each in page["runs"]] == [run.id]


def test_each_hour_counts_runs_that_no_history_keeps(web, rig, jobs, redis):
    register(rig, "a", keep_succeeded=0, keep_failed=0)
    for hour in range(60):
        rig.set(after(f"{hour}h") + timedelta(minutes=59))
        for _ in range(hour % 3):
            end(rig, "succeeded", "a")
        end(rig, "failed", "a")
        if hour < 50:  # the rest are counted with no ticker
            rig.tick()
    hours = web.get("/api/hours").json
    assert (hours["start"], hours["counted_since"]) == ("2027-01-05T11:00:00Z", None)
    assert hours["counts"]["succeeded"] == [hour % 3 for hour in range(35, 60)]
    assert (hours["counts"]["failed"], sum(hours["counts"]["missed"])) == ([1] * 25, 0)
    assert rig.link.run(take_snapshot()).endings == {"succeeded": 60, "failed": 60}
    assert len([name for name in redis.hkeys("jobs:stats") if name.startswith(b"runs:failed")]) == 31


def test_the_picture_says_when_its_counts_began_if_earlier_runs_had_no_hour(web, rig, redis):
    register(rig, "a")
    redis.hset(
        "jobs:stats", mapping={"runs:succeeded:0": 500, "first_hour": int(after("1h").timestamp() / 3600)}
    )
    end(rig, "succeeded", "a", after="90m")
    rig.sleep("2h")
    assert web.get("/api/hours").json["counted_since"] == "2027-01-04T01:00:00Z"
    assert "when counting began" in web.get("/runs").text
    assert rig.link.run(take_snapshot()).endings == {"succeeded": 501}


@pytest.mark.parametrize(
    ("address", "words"),
    [
        ("runs?since=yesterday", "since"),
        ("runs?until=-1", "until"),
        ("runs?cursor=1", "cursor"),
        ("runs?tag=a,b", "comma"),
        ("audit?cursor=x.y", "cursor"),
        ("failures?id=t&group=", "group"),
        ("failures?id=t&failed_by=soon", "failed_by"),
        ("line", "Name one lock"),
        ("line?lock=a&rate=b", "Name one lock"),
    ],
)
def test_a_bad_filter_is_named(web, address, words):
    answer = web.get(f"/api/{address}")
    assert (answer.status_code, words in answer.json["error"]) == (400, True)
    assert web.get(f"/{address}").status_code == 400
