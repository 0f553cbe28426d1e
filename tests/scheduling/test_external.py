"""What becomes of the slots of a schedule that `jobtick exec` runs. The rig's clock starts on a Monday at 00:00."""

import tomllib

import pytest

from jobtick import Schedule, ScheduleError, StateError
from jobtick.formats.jobs_toml import dump_manifest
from jobtick.store.runs.external import Early, Lapsed, Passed
from jobtick.timing.instants import to_ms
from support import invariants
from support.rig import MONDAY, after


@pytest.fixture
def register(rig, jobs, redis):
    def register(id="a", **fields):
        timing = {} if fields.keys() & {"cron", "every", "at"} else {"cron": "0 * * * *"}
        return jobs.upsert_schedule(id, external=True, **{"command": "true", **timing, **fields})

    yield register
    assert invariants.faults(redis) == []


def kinds(jobs):
    return [each.kind for each in jobs.check() if each.severity == "problem"]


def outlast_leases(rig, *living):
    for _ in range(77):
        for caller in living:
            caller.renew()
        rig.tick("1s")


def test_the_first_caller_has_a_slot_even_one_from_before_creation(rig, jobs, register):
    rig.sleep("3s")
    register()
    caller = rig.call("a")
    assert (caller.run.scheduled_for, caller.run.attempt, caller.run.lateness.seconds) == (MONDAY, 1, 3)
    taken = Passed("taken", to_ms(MONDAY), caller.holder.name)
    assert rig.call("a") == taken
    assert caller.finish() == "succeeded"
    assert rig.call("a") == taken
    assert jobs.get_schedule("a").next == after("1h")


def test_a_slot_stays_taken_when_no_history_is_kept(rig, register):
    rig.sleep("3s")
    register(keep_succeeded=0)
    rig.call("a").finish()
    register(keep_succeeded=0, command="changed")
    assert rig.call("a").why == "taken"


@pytest.mark.parametrize(
    ("cron", "called", "slot"),
    [
        ("* * * * *", "29s", "0s"),
        ("* * * * *", "30s", "0s"),
        ("* * * * *", "31s", "1m"),
        ("0 * * * *", "5m", "0s"),
        ("0 * * * *", "5m1ms", None),
        ("0 * * * *", "58m59s", None),
        ("0 * * * *", "59m", "1h"),
        ("*/5 * * * *", "3m59s", "0s"),
    ],
)
def test_a_call_stands_for_the_nearer_slot(rig, register, cron, called, slot):
    rig.sleep(called)
    register(cron=cron)
    if slot is None:
        with pytest.raises(
            StateError, match=r"slot at 2027-01-04T00:00:00Z is past its deadline of 5m.*--tz \(UTC\)"
        ):
            rig.call("a")
        return
    if after(slot) > rig.now:
        assert rig.call("a") == Early(to_ms(after(slot)), to_ms(after(slot)) - to_ms(rig.now))
        rig.set(after(slot))
    assert rig.call("a").run.scheduled_for == after(slot)


def test_claims_only_move_forward(rig, register):
    register(cron="* * * * *")
    rig.sleep("2m")
    rig.call("a").finish()
    assert rig.call("a", slot=to_ms(after("1m"))).why == "taken"
    assert rig.history("a") == [("missed", 2), ("succeeded", 1)]


def test_a_slot_that_nobody_claims_is_missed_at_its_deadline_and_no_sooner(rig, jobs, register):
    register()
    jobs.upsert_schedule("b", follows="a")
    rig.tick("5m")
    assert (rig.history("a"), rig.take(), kinds(jobs)) == ([], None, [])
    rig.tick("1ms")
    assert (rig.states("a"), rig.states("b"), kinds(jobs)) == (["missed"], ["skipped"], ["missed"])
    register(deadline="30m")
    assert rig.call("a").why == "taken"
    rig.tick("3h")
    assert rig.history("a") == [("missed", 1), ("missed", 2)]
    rig.call("a").finish()
    assert [run.schedule_id for run in rig.work()] == ["b"]
    assert kinds(jobs) == []


def test_a_single_slot_that_is_just_past_waits_for_its_caller(rig, jobs, register):
    rig.sleep("10s")
    register(at=MONDAY)
    rig.tick()
    assert rig.call("a").finish() == "succeeded"
    assert (rig.call("a").why, jobs.get_schedule("a").next) == ("taken", None)


def test_a_new_timing_is_claimed_at_its_first_call(rig, register):
    register(cron="* * * * *")
    rig.call("a").finish()
    rig.sleep("1m1s")
    register(cron="1 0 * * *")
    assert rig.call("a").run.scheduled_for == after("1m")


@pytest.mark.parametrize("until", [None, "1h2s"])
def test_a_pause_has_no_slots(rig, jobs, register, until):
    register()
    rig.call("a").finish()
    jobs.pause("a", until=until)
    rig.tick("1h1s")
    register()
    assert rig.call("a").why == "paused"
    rig.tick("2s")
    jobs.resume("a")
    assert rig.call("a").why == "taken"
    rig.tick("1h")
    assert rig.call("a").finish() == "succeeded"
    assert rig.states("a") == ["succeeded"] * 2


@pytest.mark.parametrize(
    "fields",
    [{"days_off": ["mon"]}, {"start": after("1d")}, {"end": "2027-01-03T23:59"}, {"end": "2020-01-01"}],
)
def test_a_call_on_a_day_off_or_out_of_bounds_has_nothing_to_run(rig, register, fields):
    rig.sleep("1s")
    register(**fields)
    assert rig.call("a") == Passed("left out")


def test_a_limit_finishes_it(rig, register):
    register(limit=1)
    rig.call("a").finish()
    rig.tick("1h")
    assert rig.call("a") == Passed("finished")


@pytest.mark.parametrize(
    ("overlap", "second", "history"),
    [
        ("skip", "skipped", ["failed", "skipped"]),
        ("allow", "running", ["failed", "running"]),
        ("queue", "queued", ["failed", "running"]),
        ("replace", "queued", ["cancelled", "running"]),
    ],
)
def test_overlap(rig, register, overlap, second, history):
    register(overlap=overlap)
    first = rig.call("a")
    rig.sleep("1h")
    first.renew()
    caller = rig.call("a")
    assert (caller.state, bool(first.renew().stop)) == (second, overlap == "replace")
    first.finish("failed")
    assert rig.take() is None
    caller.attend()
    assert rig.states("a") == history


def test_a_lock_is_shared_with_workers_in_order_and_needs_none(rig, jobs, register):
    register("a", lock="db")
    register("b", lock="db")
    first, second = rig.call("a"), rig.call("b")
    jobs.enqueue("t", lock="db")
    assert (second.record.reason, rig.take()) == ("waiting for its lock", None)
    first.finish()
    rig.tick("200ms", times=2)
    assert (rig.take(), second.attend()) == (None, "running")
    second.finish()
    assert rig.take().run.schedule_id == "t"


def test_a_run_that_no_worker_serves_does_not_keep_a_lock_from_a_caller(rig, jobs, register):
    register("a", lock="db", lock_size=2)
    for _ in range(2):
        jobs.enqueue("t", lock="db", lock_size=2)
    assert rig.call("a").state == "running"


def test_a_rate_and_a_deadline_need_no_ticker(rig, register):
    for id in "abc":
        register(id, rate="1/3m", rate_key="api")
    callers = [rig.call(id) for id in "abc"]
    callers[0].finish()
    rig.sleep("3m")
    assert [each.attend() for each in callers[1:]] == ["running", "queued"]
    rig.sleep("2m1s")
    assert callers[2].attend() == "missed"


@pytest.mark.parametrize("moment", ["in an attempt", "in a backoff", "before its turn"])
def test_the_run_of_a_lost_caller_fails_with_no_retry(rig, jobs, register, redis, moment):
    register(attempts=3, backoff="1s", lock="db", ping_url="https://example.com/ping")
    register("other", lock="db")
    living = [rig.call("other")] if moment == "before its turn" else []
    caller = rig.call("a")
    if moment == "in a backoff":
        caller.finish("failed")
    outlast_leases(rig, *living)
    [run] = jobs.runs("a")
    assert (run.state, len(run.attempts), kinds(jobs)) == ("failed", 1, ["failed"])
    assert run.reason.endswith("because its jobtick exec was killed or cut off")
    assert not redis.keys("*rq:*") + redis.keys("*notices*")
    if moment == "in an attempt":
        assert (caller.finish(), caller.refused) == ("failed", True)


def test_with_no_ticker_a_later_call_ends_the_run_of_a_dead_caller_but_not_of_a_live_one(rig, register):
    register()
    first = rig.call("a")
    rig.sleep("1h")
    assert isinstance(rig.call("a"), Lapsed)
    first.renew()
    assert rig.call("a", reap=True).state == "skipped"
    rig.sleep("1h")
    assert rig.call("a", reap=True).state == "running"
    assert rig.states("a") == ["failed", "skipped", "running"]


def test_a_schedule_moves_between_workers_and_exec_with_each_slot_run_once(rig, jobs, register):
    jobs.upsert_schedule("a", cron="0 * * * *", command="true", keep_succeeded=0)
    rig.tick()
    rig.work()
    register()
    assert rig.call("a").why == "taken"
    rig.tick("1h")
    assert (rig.take(), kinds(jobs), rig.call("a").finish()) == (None, [], "succeeded")
    jobs.upsert_schedule("a", cron="0 * * * *", command="true")
    assert kinds(jobs) == ["no-worker"]
    rig.tick("1h")
    assert [run.scheduled_for for run in rig.work()] == [after("2h")]


def test_nothing_else_can_make_it_run(rig, jobs, register):
    register()
    with pytest.raises(StateError, match='Cannot retry "a": it is external'):
        jobs.retry("a")
    caller = rig.call("a")
    caller.finish("failed")
    for action, ask in [
        ("trigger", lambda: jobs.trigger("a", force=True)),
        ("retry", lambda: jobs.retry("a")),
        ("retry", lambda: jobs.retry(caller.run.id, latest=True)),
        ("retry", lambda: jobs.retry_failed("a")),
        ("backfill", lambda: jobs.backfill("a", "2027-01-01", "2027-01-02")),
    ]:
        with pytest.raises(StateError, match=f'Cannot {action} "a": it is external'):
            ask()
    assert (rig.states("a"), jobs.dismiss("a")) == (["failed"], 1)


@pytest.mark.parametrize(
    "fields", [{"queue": "q"}, {"jitter": "1s"}, {"missed": "all"}, {"task": "t"}, {"forget_after": "1d"}]
)
def test_a_field_that_cannot_apply_is_refused(fields):
    with pytest.raises(ScheduleError, match=f"An external schedule takes no {next(iter(fields))}: "):
        Schedule("a", every="1h", external=True, **fields)


@pytest.mark.parametrize(("attempts", "stored"), [(None, 1), (5, 5)])
def test_its_own_defaults_survive_an_export(jobs, register, attempts, stored):
    register(attempts=attempts)
    exported = tomllib.loads("".join(dump_manifest(jobs.get_schedules())))["schedules"]["a"]
    assert (exported["external"], exported["attempts"], exported["deadline"]) == (True, stored, "5m")
    assert jobs.upsert_schedule("a", **exported).status == "unchanged"


def test_a_slot_in_a_pause_stays_out_when_the_schedule_is_pruned_and_back_after_its_end(register, rig, jobs):
    wanted = [Schedule("a", cron="0 1 * * *", external=True, command="true")]
    jobs.sync(wanted, group="app")
    jobs.pause("a", until="61m")
    jobs.sync([], group="app", prune=True, force=True)
    rig.sleep("62m")
    jobs.sync(wanted, group="app")
    assert rig.call("a").why == "taken"
