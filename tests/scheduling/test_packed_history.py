"""A schedule's latest successes are stored together. None of that may show in what users read."""

import random
from datetime import timedelta

import pytest

from jobtick import NotFoundError, StateError
from support import invariants
from support.rig import MONDAY, after

OUTPUTS = ["", "", "one line\n", "Größe\n\n=1 2\n", "x" * 600, "y" * 601]


@pytest.mark.sampled(1)
@pytest.mark.parametrize("seed", range(4))
def test_successes_of_any_shape_read_back_as_they_ended_until_their_count_is_passed(jobs, rig, redis, seed):
    dice, kept, dropped = random.Random(seed), [], []
    for step in range(60):
        if step % 15 == 0:
            limit = dice.choice([0, 1, 3, 10, 10, 12, 25])
        jobs.upsert_schedule(
            "a b", every="1m", args=[step // 4], keep_succeeded=limit, keep_result=True, backoff="0s"
        )
        rig.tick("1m" if step else "0s")
        shape = dice.choice(["plain"] * 4 + ["command", "retried", "result", "triggered"])
        if shape == "triggered":
            jobs.cancel("a b")
            jobs.trigger("a b")
        if shape == "retried":
            rig.take().finish("failed", output="first try")
        started, hand, output = rig.now, rig.take(), dice.choice(OUTPUTS)
        rig.sleep(timedelta(milliseconds=dice.randrange(100)))
        exit_code, value = 0 if shape == "command" else None, "7" if shape == "result" else None
        hand.finish(output=output, exit_code=exit_code, value=value)
        attempt = (hand.run.attempt, hand.holder.name, started, rig.now, exit_code)
        kept.insert(0, (hand.run.id, hand.run.scheduled_for, [step // 4], value and 7, attempt, output))
        dropped += [id for id, *_ in kept[limit:]]
        del kept[limit:]

        runs = jobs.runs("a b", state="succeeded")
        assert [
            (
                *(run.id, run.scheduled_for, run.args, run.result),
                (last.number, last.worker, last.started_at, last.finished_at, last.exit_code),
                jobs.logs(run.id),
            )
            for run in runs
            for last in run.attempts[-1:]
        ] == kept
        assert (
            [jobs.get_run(run.id) for run in runs[:2]]
            == runs[:2]
            == jobs.runs("a b", limit=2, state="succeeded")
        )
        assert invariants.faults(redis) == []
    assert not any(map(jobs.get_run, dropped))
    jobs.remove_schedule("a b")
    assert not redis.exists("jobs:packs", "jobs:logs", "jobs:runs", "jobs:retired", "jobs:packed")


def test_ten_plain_successes_take_no_key_or_record_of_their_own(jobs, rig, redis):
    jobs.upsert_schedule("a", every="1m")
    for _ in range(12):
        rig.tick()
        rig.take().finish(output="text")
        rig.sleep("1m")
    assert len(jobs.runs("a")) == 10
    assert not redis.exists("jobs:runs", "jobs:history:succeeded:a", "jobs:timeline:succeeded")
    assert (redis.hlen("jobs:packs"), redis.hvals("jobs:logs")) == (1, [b"text" * 10])


def test_a_packed_run_is_found_by_all_that_take_a_runs_id(jobs, rig):
    jobs.upsert_schedule("a", every="1m")
    rig.tick()
    [run] = rig.work()
    assert jobs.wait(run.id, 0).state == "succeeded"
    assert (jobs.cancel(run.id), jobs.dismiss(run.id), jobs.backfill("a", MONDAY, MONDAY)) == ([], 0, [])
    with pytest.raises(StateError, match="succeeded"):
        jobs.retry(run.id)
    for other in ("b" + run.id[1:], run.id[:-1], run.id + "0"):
        with pytest.raises(NotFoundError):
            jobs.logs(other)


def test_a_slot_that_comes_again_does_not_take_a_packed_runs_id(jobs, rig):
    for _ in range(2):
        jobs.upsert_schedule("a", every="1d", start=after("1d"))
        rig.set(MONDAY)
        jobs.upsert_schedule("a", at=after("1s"))
        rig.tick("1s")
        rig.work()
    assert len({run.id for run in jobs.runs("a", state="succeeded")}) == 2


@pytest.mark.parametrize("damage", ["", "a", "a\n\n\n", "a\nx\n1 2 3\n\xff", "b\n1 1 1 1 1 99 - w"])
def test_a_damaged_pack_loses_only_its_own_entries(jobs, rig, redis, damage):
    jobs.upsert_schedule("a", every="1m", keep_succeeded=2)
    rig.tick()
    rig.work()
    redis.hset("jobs:packs", redis.hkeys("jobs:packs")[0], damage)
    for count in range(3):
        rig.tick("1m")
        rig.take().finish(output=f"run {count}")
        assert jobs.logs(jobs.runs("a")[0].id) == f"run {count}"
    assert rig.states("a") == ["succeeded"] * 2
