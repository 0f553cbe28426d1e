import random

import pytest

from alerting.outcomes import end, numbered, register
from jobtick import Schedule
from support.rig import after


def commands(redis, step):
    redis.config_resetstat()
    step()
    return sum(each["calls"] for each in redis.info("commandstats").values())


def test_last_nights_failures_cost_the_same_among_any_number_of_schedules(rig, jobs, redis):
    register(rig, "old", "backup")
    end(rig, "failed", "old", "backup")
    rig.sleep("1d")
    end(rig, "failed", "backup")
    end(rig, "succeeded", "backup")
    jobs.enqueue("mail", attempts=1)
    rig.work("failed")

    def listing():
        assert [run.schedule_id for run in jobs.runs(since="12h", state="failed")] == ["mail", "backup"]

    listing()
    few = commands(redis, listing)
    jobs.upsert_schedules(Schedule(id, at=rig.now) for id in numbered(1000))
    rig.tick()
    rig.work()
    assert commands(redis, listing) == few


def test_removed_schedules_and_tasks_leave_the_listing(rig, jobs, redis):
    jobs.upsert_schedule("a", every="1m", attempts=1)
    rig.tick()
    rig.work("failed")
    rig.tick("1m")
    jobs.enqueue("t")
    rig.work()
    rig.tick("3m")
    rig.work()
    assert {(run.schedule_id, run.state) for run in jobs.runs(since="1h")} == {
        *(("a", state) for state in ("failed", "succeeded", "missed")),
        ("t", "succeeded"),
    }
    jobs.remove_schedule("a")
    jobs.remove_schedule("t")
    assert jobs.runs(since="1h") == redis.keys("jobs:timeline:*") == redis.keys("jobs:packed") == []


def test_a_run_counts_by_when_it_ended(rig, jobs):
    register(rig, "long", "running")
    end(rig, "failed", "long", after="13h")
    jobs.trigger("running")
    rig.take()
    jobs.enqueue("later", delay="1d")
    assert [(run.schedule_id, run.state) for run in jobs.runs(since="1h")] == [
        ("running", "running"),
        ("long", "failed"),
    ]
    assert [run.schedule_id for run in jobs.runs(state="queued")] == ["later"]
    rig.sleep("2h")
    assert (jobs.runs("long", since="1h"), len(jobs.runs("long", since=after("13h")))) == ([], 1)


@pytest.mark.sampled(1)
@pytest.mark.parametrize("seed", range(3))
def test_it_agrees_with_the_histories(rig, jobs, seed):
    dice, ids = random.Random(seed), numbered(5)
    for id in ids:
        register(rig, id, keep_succeeded=dice.choice([2, 10, 15]), keep_for=dice.choice([None, "1d"]))
    for _ in range(150):
        end(rig, dice.choice(["succeeded", "succeeded", "failed"]), dice.choice(ids), after="1m")
        if dice.random() < 0.2:
            rig.sleep("1s")
            jobs.enqueue("mail", attempts=1)
            rig.work(dice.choice(["succeeded", "failed"]))
    every = [run for id in [*ids, "mail"] for run in jobs.runs(id)]
    every.sort(key=lambda run: run.attempts[-1].finished_at, reverse=True)
    for _ in range(30):
        since, state, limit = (
            after(f"{dice.randrange(150)}m"),
            dice.choice([None, "failed", "succeeded"]),
            dice.choice([1, 7, 500]),
        )
        expected = [
            run for run in every if run.attempts[-1].finished_at >= since and state in (None, run.state)
        ]
        assert jobs.runs(since=since, state=state, limit=limit) == expected[:limit]


def test_the_command_says_how_far_back_the_record_is_whole(rig, cli):
    register(rig, "poll", keep_failed=2, tags=["db"])
    register(rig, "other")
    for _ in range(3):
        end(rig, "failed", "poll", "other", after="1h")
    cut = cli("runs", "--since", "2027-01-04", "--state", "failed", "--tag", "db")
    assert [line.split()[0] for line in cut.stdout.splitlines()] == ["ID", "poll", "poll"]
    assert "whole back to Mon 2027-01-04 01:00:01 UTC. Before that" in cut.stderr
    assert "as asked" in cli("runs", "other", "--since", "2027-01-04").stderr
    assert "as asked" in cli("runs", "--since", "2027-01-04T02:30").stderr
    assert cli("runs", "--since", "yesterday").returncode == 2


@pytest.mark.long
def test_an_hourly_job_kept_for_90_days_has_2160_runs(rig, jobs):
    jobs.upsert_schedule("hourly", cron="@hourly", keep_for="90d")
    for _ in range(2200):
        rig.tick("1h")
        rig.work()
    assert (
        len(jobs.runs("hourly", state="succeeded")) == len(jobs.runs(since="100d", state="succeeded")) == 2160
    )
