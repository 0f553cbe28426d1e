"""Who goes next in a queue, and what a backlog costs."""

from collections import Counter

import pytest

from faults.observing import finish_together
from jobtick import Schedule, ScheduleError, call, current_run, task
from jobtick.store.upkeep import recovery
from support import invariants
from support.waiting import wait_for_state

BACKLOGS = [2000, pytest.param(100_000, marks=pytest.mark.slow)]


def export():
    pass


def sync():
    pass


def commands_for(redis, action):
    redis.config_resetstat()
    action()
    return sum(each["calls"] for each in redis.info("commandstats").values())


def settle(rig):
    """Let a worker come to every line."""
    for _ in range(200):
        rig.take()


@pytest.mark.parametrize("backlog", BACKLOGS)
def test_behind_a_backlog_each_newcomer_has_the_next_free_worker(jobs, rig, backlog):
    jobs.enqueue_many(["export"] * backlog, fair_key="tenant:1")
    hands = rig.take_many(4)
    assert len(hands) == 4

    def slot():
        jobs.upsert_schedule("backup", every="1h", command="true")
        rig.tick()
        return jobs.runs("backup")[0]

    for hand, arrive in zip(
        hands,
        (
            lambda: jobs.enqueue("mail"),
            slot,
            lambda: jobs.enqueue("export", fair_key="tenant:2"),
            lambda: jobs.enqueue("export", fair_key="tenant:1", priority="high"),
        ),
        strict=True,
    ):
        run = arrive()
        hand.finish()
        assert rig.take().run.id == run.id
        assert rig.take().schedule.fair_key == "tenant:1"


def test_on_a_real_worker_a_backlog_delays_no_other_task(jobs, worker, ledger):
    jobs.enqueue_many(["sample_tasks:slow"] * 5000, args=[0.05])
    worker(concurrency=2)
    ledger.wait(2)
    wait_for_state(jobs, jobs.enqueue("record"), "succeeded")
    assert len(jobs.runs("sample_tasks:slow", state="queued")) > 4000


def test_a_schedule_shares_its_tasks_turn_and_a_command_has_its_own(jobs, rig):
    jobs.upsert_schedules(Schedule(f"bill-{number}", every="1h", task="bill") for number in range(5))
    jobs.upsert_schedules(Schedule(f"z{number}", every="1h", command="true") for number in range(2))
    rig.tick()
    assert [run.task for run in rig.work()] == ["bill", None, None, *["bill"] * 4]


@pytest.mark.parametrize("tenants", [300, pytest.param(10_000, marks=pytest.mark.slow)])
def test_tenants_get_equal_shares_and_a_run_costs_the_same_as_with_ten(jobs, rig, redis, tenants):
    def fill(queue, count):
        calls = (call(export).options(fair_key=f"tenant:{n}") for n in range(count) for _ in range(12))
        jobs.enqueue_many(calls, queue=queue)
        rig.take([queue])
        return commands_for(redis, lambda: [rig.take([queue]) for _ in range(5)])

    assert fill("few", 10) == fill("jobs", tenants)
    shares = Counter(hand.schedule.fair_key for _ in range(tenants // 10) for hand in rig.take_many(100))
    assert len(shares) == tenants and set(shares.values()) == {10}


@pytest.mark.parametrize(
    "limit", [{"rate": "1/s"}, {"lock": "db"}, {"rate": "1/s", "lock": "db"}], ids="+".join
)
def test_tenants_and_priorities_take_turns_under_a_shared_limit_too(jobs, rig, limit):
    def next_start():
        hand.finish()
        rig.tick("1s")
        [following] = rig.take_many(5)
        return following

    jobs.enqueue_many(["export"] * 50, fair_key="big", **limit)
    [hand] = rig.take_many(5)
    small = jobs.enqueue("export", fair_key="small", **limit)
    urgent = jobs.enqueue("export", fair_key="big", priority="high", **limit)
    assert rig.take() is None
    started = [(hand := next_start()).run.id for _ in range(3)]
    assert (started[0], small.id in started) == (urgent.id, True)


def test_a_tenant_with_a_lock_for_each_run_has_one_turn_under_a_shared_rate(jobs, rig):
    jobs.enqueue_many((call(sync).options(lock=f"order:{n}") for n in range(150)), fair_key="big", rate="1/s")
    assert len(rig.work()) == 1
    small = jobs.enqueue(sync, fair_key="small", rate="1/s")
    assert rig.take() is None
    started = []
    for _ in range(2):
        rig.tick("1s")
        started += [run.id for run in rig.work()]
    assert small.id in started


@pytest.mark.parametrize("own_keys", [False, True])
def test_runs_that_wait_for_their_rate_keep_nobody_from_their_free_lock(jobs, rig, own_keys):
    calls = (call(sync).options(fair_key=str(n * own_keys)) for n in range(996))
    jobs.enqueue_many(calls, rate="1/10m", lock="db")
    rig.take().finish()
    settle(rig)
    other = jobs.enqueue("report", rate="5/s", lock="db")
    assert rig.take().run.id == other.id


def test_runs_at_the_back_of_a_busy_queue_keep_no_limit_from_an_idle_one(jobs, rig):
    limits = {"rate": "5/s", "rate_key": "api", "lock": "db", "lock_size": 2}
    jobs.enqueue_many([export] * 100 + [call(export).options(**limits)] * 7, queue="busy")
    rig.take_many(4, ["busy"])
    jobs.enqueue_many(["sync"] * 3, **limits)
    assert len(rig.take_many(4)) == 2


def test_a_lock_is_offered_to_another_queue_for_a_while_that_doubles(jobs, rig):
    def seconds_until_it_goes_on():
        assert rig.take(["other"]) is None
        hand.finish()
        for second in range(9):
            if following := rig.take():
                return second, following
            rig.tick("1s")
        raise AssertionError("The offer never lapsed.")

    jobs.enqueue_many(["sync"] * 9, lock="db")
    hand, waits = rig.take(), []
    backup = jobs.enqueue("backup", lock="db", queue="other")
    for _ in range(3):
        seconds, hand = seconds_until_it_goes_on()
        waits.append(seconds)
    assert waits == [1, 2, 4]
    assert rig.take(["other"]) is None
    assert not hand.finish(then_take=["jobs"]).reply.taken
    assert rig.take(["other"]).run.id == backup.id


def test_many_tenants_under_a_lock_and_a_rate_cost_a_start_no_more_than_few(jobs, rig, redis):
    def cost(name, tenants):
        calls = (call(sync).options(fair_key=str(n)) for n in range(tenants) for _ in range(2))
        jobs.enqueue_many(calls, lock=name, rate_key=name, rate="1/2s", queue=name)
        hands = [hand for _ in range(5) for hand in rig.take_many(2, [name])]

        def start_some():
            for number in range(6):
                rig.sleep("3s" if number % 2 else "1s")
                rig.link.run(recovery.fire_timers())
                assert rig.take([name]) is None
                hands.pop().finish()
                rig.sleep("1s")
                rig.link.run(recovery.fire_timers())
                hands.extend(rig.take_many(2, [name]))

        return commands_for(redis, start_some)

    assert cost("many", 600) <= 1.2 * cost("few", 10)


@pytest.mark.parametrize("backlog", [2000, pytest.param(20_000, marks=pytest.mark.slow)])
def test_an_idle_backlog_costs_the_same_under_any_number_of_keys(jobs, rig, redis, backlog):
    def idle_cost(key_of):
        calls = [call(sync).options(rate_key=key_of(n), fair_key=key_of(n)) for n in range(backlog)]
        for _ in range(2):
            jobs.enqueue_many(calls, rate="1/d")
        while rig.take_many(100) or rig.depth():
            pass
        cost = commands_for(redis, lambda: (rig.tick("1s", times=5), rig.take()))
        redis.flushall()
        rig.forget_data()
        return cost

    assert idle_cost(lambda n: f"user:{n}") < 2 * idle_cost(lambda n: "all")


def test_a_low_priority_run_is_late_only_after_a_day(jobs, rig):
    def late():
        return [each.schedule for each in jobs.check() if each.kind == "late"]

    jobs.enqueue("tidy", priority="low")
    rig.tick("23h")
    assert late() == []
    rig.tick("61m")
    assert late() == ["tidy"]
    jobs.enqueue("sweep", priority="low")
    rig.tick("2h")
    rig.work()
    assert late() == ["tidy"]


def test_children_have_their_parents_priority_and_fair_key_unless_they_name_their_own(jobs, rig, no_tasks):
    declares, own, plain = (
        task(name, **options)(lambda: None)
        for name, options in (("declares", {"priority": "low"}), ("own", {}), ("plain", {}))
    )

    @task
    def parent():
        named = call(own).options(priority="normal", fair_key="own")
        current_run().gather("all", [call(declares), named, call(plain)])

    jobs.enqueue(parent, priority="high", fair_key="tenant:7")
    rig.take().perform()
    jobs.enqueue_many(["rival"] * 2, priority="high", fair_key="tenant:7")
    jobs.enqueue("other")
    assert [run.task for run in rig.work()][:6] == ["plain", "rival", "rival", "own", "other", "declares"]


def test_an_enqueued_run_that_misses_its_deadline_is_a_problem_and_frees_its_key(jobs, rig):
    def missed():
        return [each.message for each in jobs.check() if each.kind == "missed"]

    run = jobs.enqueue("send", key="code:7", delay="1m", deadline="30s")
    rig.tick("90s")
    assert jobs.get_run(run.id).state == "queued"
    rig.tick("1s")
    assert (jobs.get_run(run.id).state, rig.take()) == ("missed", None)
    assert missed() == [f'"send" missed run {run.id}: it did not start before its deadline.']
    assert jobs.enqueue("send", key="code:7", deadline="30s").id != run.id
    rig.work()
    assert missed() == []
    run = jobs.enqueue("send", deadline="1s")
    rig.tick("2s")
    assert (jobs.dismiss("send"), missed()) == (1, [])
    assert (jobs.retry(run.id).origin, [each.id for each in rig.work()]) == ("enqueue", [run.id])


def test_a_bad_priority_is_refused(jobs):
    with pytest.raises(ScheduleError, match=r'priority.*"urgent".*high'):
        jobs.enqueue("t", priority="urgent")


@pytest.mark.sampled(1)
@pytest.mark.parametrize("ending", ["cancel", "deadline", "batch"])
def test_runs_with_many_followers_end_in_bounded_steps(jobs, rig, redis, monkeypatch, ending):
    fields = {"every": "1s", "overlap": "allow", "missed": "all", "attempts": 1, "deadline": "1h"}
    jobs.upsert_schedule("a", **fields)
    rig.tick("11s")
    hands = rig.take_many(12) if ending == "batch" else []
    jobs.upsert_schedules(Schedule(f"f{n}", follows="a" if n < 100 else f"f{n - 100}") for n in range(200))
    sizes, call_script = [], type(rig.link).run

    def counted(link, operation):
        def steps():
            answer = None
            while True:
                try:
                    request = operation.send(answer)
                except StopIteration as end:
                    return end.value
                redis.config_resetstat()
                answer = yield request
                sizes.append(sum(each["calls"] for each in redis.info("commandstats").values()))

        return call_script(link, steps())

    monkeypatch.setattr(type(rig.link), "run", counted)
    if ending == "batch":
        finish_together(rig, hands, "failed")
    elif ending == "deadline":
        rig.sleep("2h")
        while rig.link.run(recovery.fire_timers()).more:
            pass
    else:
        jobs.cancel("a")
    assert max(sizes) < 9000 < sum(sizes)
    assert not [run for run in jobs.runs("a") if run.state.active]
    assert invariants.faults(redis) == []
