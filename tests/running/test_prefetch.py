"""A process with one attempt at a time takes brief runs in batches. None of them may suffer for that."""

import signal
from collections import Counter

import pytest

from jobtick.store.runs import attempts, leases, tasks
from support import invariants
from support.waiting import wait_for, wait_for_state


@pytest.fixture(autouse=True)
def sound(redis):
    yield
    assert invariants.faults(redis) == []


def ids(hands):
    return [hand.run.id for hand in hands]


@pytest.mark.parametrize(
    "fields",
    [
        {"attempts": 1},
        {"lock": "db"},
        {"rate": "5/s"},
        {"deadline": "1h"},
        {"max_duration": "1h"},
        {"keep_result": True},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_a_run_that_could_lose_by_it_ends_a_batch_and_then_starts_alone(rig, jobs, fields):
    runs = [jobs.enqueue("t", **(fields if place == 2 else {})).id for place in range(5)]
    assert [ids(rig.take_batch(["t"])) for _ in range(3)] == [runs[:2], runs[2:3], runs[3:]]


def test_a_schedule_with_a_ping_starts_alone(rig, jobs):
    for id in "abc":
        jobs.upsert_schedule(
            id, cron="0 0 1 1 *", task="t", ping_url="https://example.com/" if id == "b" else None
        )
        jobs.trigger(id)
    assert [[hand.run.schedule_id for hand in rig.take_batch(["t"])] for _ in "abc"] == [["a"], ["b"], ["c"]]


def test_last_success_counts_the_runs_before_it_in_its_batch(rig, jobs):
    slots = []
    for _ in range(3):
        rig.sleep("1s")
        slots.append(jobs.enqueue("t").scheduled_for)
    assert [hand.run.last_success for hand in rig.take_batch(["t"])] == [None, *slots[:2]]


def test_a_task_that_is_not_known_to_be_brief_keeps_its_turn(rig, jobs):
    brief = jobs.enqueue_many(["t"] * 3)
    other = jobs.enqueue("other")
    assert ids(rig.take_batch(["t"])) == [brief[0].id]
    assert ids(rig.take_batch(["t"])) == [other.id]
    assert ids(rig.take_batch(["t"])) == [run.id for run in brief[1:]]


def test_runs_that_are_handed_back_have_their_places_and_no_attempt(rig, jobs):
    runs = [run.id for run in jobs.enqueue_many(["t"] * 8)]
    for most in (6, 3):
        for hand in rig.take_batch(["t"], most)[1:]:
            assert hand.return_unstarted() == "queued"
    assert [jobs.get_run(id).attempts for id in runs[2:]] == [()] * 6
    assert [run.id for run in rig.work()] == runs[2:]


def test_a_late_handing_back_does_not_touch_the_same_run_in_a_later_batch(rig, jobs):
    jobs.enqueue_many(["t"] * 2)
    first, second = rig.take_batch(["t"], holder="h")
    second.return_unstarted()
    first.finish()
    jobs.enqueue("t", priority="high")
    again = next(hand for hand in rig.take_batch(["t"], holder="h") if hand.run.id == second.run.id)
    assert (again.lane, again.run.attempt) == (second.lane, 1)
    assert second.return_unstarted() == attempts.STALE
    assert again.finish().ended == "succeeded"


def test_a_dead_machine_costs_prefetched_runs_no_attempt(rig, jobs):
    runs = jobs.enqueue_many(["t"] * 3, attempts=2)
    rig.tick()
    rig.take_batch(["t"])
    rig.tick("1s", times=16)
    assert len(rig.work("failed")) == 3
    assert [jobs.get_run(run.id).state for run in runs] == ["failed", "retrying", "retrying"]


def test_a_dead_process_leaves_no_mark_on_runs_that_it_never_began(rig, jobs):
    runs = jobs.enqueue_many(["t"] * 3)
    holder = rig.take_batch(["t"])[0].holder.name
    departure = leases.Departure(holder, attempts.Outcome("lost", "It crashed.", unbegun=True))
    rig.link.run(leases.report_for_children([], [departure], []))
    assert [len(jobs.get_run(run.id).attempts) for run in runs] == [1, 0, 0]


# On real processes. The odd run out comes after enough brief ones.

BEFORE, AFTER = 3000, 60


def backlog(jobs, odd, **fields):
    before = jobs.enqueue_many(["mostly_brief"] * BEFORE, **fields)
    run = jobs.enqueue("mostly_brief", args=[odd], **fields)
    return [*before, run, *jobs.enqueue_many(["mostly_brief"] * AFTER, **fields)], run


def succeeded(jobs):
    [task] = jobs._link.run(tasks.read_tasks(["mostly_brief"]))
    return task.totals.get("succeeded", 0)


def starts(ledger):
    return Counter(entry["run"] for entry in ledger.entries())


def test_brief_runs_share_round_trips_and_each_runs_once_in_order(jobs, worker, ledger):
    runs, _ = backlog(jobs, "print")
    process = worker()
    wait_for(lambda: succeeded(jobs) == len(runs))
    assert [entry["run"] for entry in ledger.entries()] == [run.id for run in runs]
    # Those of one batch are taken in one millisecond.
    taken = Counter(run.attempts[0].started_at for run in jobs.runs("mostly_brief"))
    assert max(taken.values()) >= 10
    assert [jobs.logs(run.id) for run in runs[BEFORE - 1 : BEFORE + 2]] == ["", "printed\n", ""]
    assert process.stop() == 0
    assert process.output.count(" succeeded ") == len(runs)


@pytest.mark.long
def test_a_run_that_turns_out_long_holds_up_no_other(jobs, worker, ledger, tmp_path):
    runs, long = backlog(jobs, "wait")
    first = worker()
    wait_for(lambda: long.id in starts(ledger))
    wait_for(lambda: succeeded(jobs) == BEFORE and len(jobs.runs(state="running")) == 1)
    second = worker()
    wait_for(lambda: succeeded(jobs) == BEFORE + AFTER)
    (tmp_path / "gate").touch()
    wait_for_state(jobs, long, "succeeded")
    assert (first.stop(), second.stop()) == (0, 0)
    assert starts(ledger) == Counter(run.id for run in runs)
    assert (first.output + second.output).count(" succeeded ") == len(runs)
    assert "refused" not in first.output


@pytest.mark.sampled(1)
@pytest.mark.parametrize("odd", ["crash", "raise", "wait"])
def test_a_crash_a_failure_or_a_timeout_costs_only_its_own_run(jobs, worker, ledger, odd):
    runs, bad = backlog(jobs, odd, attempts=2, backoff="0s", timeout="1s")
    worker()
    wait_for_state(jobs, bad, "failed")
    wait_for(lambda: succeeded(jobs) == BEFORE + AFTER)
    assert starts(ledger) == Counter(run.id for run in [*runs, bad])
    assert {len(run.attempts) for run in jobs.runs("mostly_brief", state="succeeded")} == {1}


@pytest.mark.long
def test_a_drain_or_a_limit_on_runs_loses_and_repeats_nothing(jobs, worker, ledger):
    runs, _ = backlog(jobs, None)
    process = worker("--max-runs", 500)
    ledger.wait(1200)
    process.signal(signal.SIGTERM)
    assert process.wait() == 0
    assert jobs.runs(state="running") == []
    assert max(Counter(entry["pid"] for entry in ledger.entries()).values()) == 500
    assert succeeded(jobs) == len(ledger.entries())
    worker()
    wait_for(lambda: succeeded(jobs) == len(runs))
    assert starts(ledger) == Counter(run.id for run in runs)
