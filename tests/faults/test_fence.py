"""An attempt that must not overlap another does not, however long its worker is out of touch."""

import pytest

from faults.observing import outlast, wait_until_dead
from support.processes import alive
from support.waiting import wait_for, wait_for_state


def state_after(rig, hand, seconds):
    rig.tick("1s", times=seconds)
    return rig.jobs.get_run(hand.run.id).state


@pytest.mark.parametrize(
    ("fields", "held_for"),
    [
        ({}, 75),
        ({"overlap": "queue"}, 75),
        ({"overlap": "allow", "lock": "db"}, 75),
        ({"overlap": "allow"}, 15),
    ],
)
def test_a_silent_workers_attempt_is_held_for_its_lease_and_any_fence(jobs, rig, fields, held_for):
    jobs.upsert_schedule("a", every="1h", **fields)
    rig.tick()
    hand = rig.take()
    assert [state_after(rig, hand, each) for each in (held_for - 1, 1)] == ["running", "queued"]


def test_no_retry_later_slot_or_next_holder_starts_within_the_fence(jobs, rig):
    jobs.upsert_schedule("a", every="10s", overlap="replace", lock="db")
    rig.tick()
    rig.take()
    jobs.enqueue("other", lock="db")
    for _ in range(74):
        rig.tick("1s")
        assert rig.take() is None
    rig.tick("1s")
    assert rig.take()


def test_the_fence_of_a_long_attempt_is_a_tenth_of_its_time(jobs, rig):
    jobs.enqueue("t", lock="db")
    hand = rig.take()
    rig.sleep("1000s")
    hand.renew()
    rig.tick()
    assert [state_after(rig, hand, each) for each in (114, 1)] == ["running", "queued"]


def test_a_worker_that_comes_back_keeps_its_fenced_attempt_and_has_a_whole_fence_again(jobs, rig):
    jobs.enqueue("t", lock="db")
    jobs.enqueue("t")
    rig.tick()
    fenced, free = rig.take_many(2)
    assert [state_after(rig, fenced, 70), state_after(rig, free, 0)] == ["running", "queued"]
    assert (bool(fenced.renew()), free.renew()) == (True, None)
    assert [state_after(rig, fenced, each) for each in (74, 1)] == ["running", "queued"]


def test_outages_of_redis_do_not_start_a_fence_afresh(jobs, rig):
    jobs.enqueue("t", lock="db")
    rig.tick()
    hand = rig.take()
    rig.tick("1s", times=60)
    rig.tick("20s")
    assert [state_after(rig, hand, each) for each in (14, 1)] == ["running", "queued"]


def test_a_later_exec_waits_out_the_fence_of_a_silent_one(jobs, rig):
    jobs.upsert_schedule("a", cron="* * * * *", external=True, command="true")
    rig.call("a")
    rig.sleep("1m")
    assert rig.call("a", reap=True).state == "skipped"
    rig.sleep("1m")
    assert rig.call("a", reap=True).state == "running"


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["refuse", "silence"])
@pytest.mark.parametrize("per_process", [1, 10])
def test_a_cut_off_attempt_is_dead_before_redis_gives_it_up(jobs, ticker, worker, proxy, ledger, fault):
    ticker()
    worker("--lease", "2s", "--url", proxy.url)
    jobs.upsert_schedule("a", cron="@yearly", task="swallows_everything", attempts=1)
    run = jobs.trigger("a")
    [entry] = ledger.wait()
    getattr(proxy, fault)()
    wait_for_state(jobs, run, "failed")
    assert not alive(entry["pid"])


def test_an_attempt_that_may_overlap_goes_on_until_its_worker_is_back(jobs, ticker, worker, proxy, ledger):
    ticker()
    worker("--lease", "2s", "--url", proxy.url)
    run = jobs.enqueue("gated", attempts=1)
    [entry] = ledger.wait()
    proxy.refuse()
    wait_for_state(jobs, run, "failed")
    assert alive(entry["pid"])
    proxy.mend()
    wait_until_dead(entry["pid"])


@pytest.mark.slow
def test_an_outage_of_44_seconds_stops_no_attempt(server, jobs, ticker, worker, ledger, tmp_path):
    ticker()
    process = worker(concurrency=3)
    jobs.upsert_schedule("a", cron="@yearly", task="gated")
    runs = [jobs.trigger("a"), jobs.enqueue("gated", lock="db"), jobs.enqueue("gated")]
    ledger.wait(3)
    server.stop()
    outlast(44)
    server.start()
    process.wait_for_output("redis-back")
    wait_for(lambda: any(each.role == "ticker" for each in jobs.workers()))
    (tmp_path / "gate").touch()
    assert [len(wait_for_state(jobs, run, "succeeded").attempts) for run in runs] == [1, 1, 1]
