"""Pausing a task or a queue, and the other things that an incident needs of the queue."""

import json

import pytest

from jobtick import Schedule, ScheduleError, StateError, call, task
from jobtick.model import search
from support import invariants
from support.rig import MONDAY, after
from support.waiting import wait_for, wait_for_state

TARGETS = [{"task": "charge"}, {"queue": "billing"}]
QUEUES = ("billing", "jobs")


def problems(jobs):
    return [each.kind for each in jobs.check() if each.severity == "problem" and each.kind != "no-worker"]


def work(rig):
    return [hand.finish() and hand.run for hand in iter(lambda: rig.take(QUEUES), None)]


@pytest.mark.parametrize("target", TARGETS, ids=str)
def test_a_pause_holds_every_run_and_raises_no_alert(jobs, rig, redis, target):
    own = {"task": "charge", "queue": "billing"}
    jobs.upsert_schedule("minutely", every="1m", alert_after="5m", **own)
    jobs.upsert_schedule("every-slot", every="10m", missed="all", **own)
    jobs.upsert_schedule("other", every="1m")
    rig.tick()
    work(rig)
    retried = jobs.enqueue("charge", queue="billing")
    hand = rig.take(QUEUES)
    held = jobs.enqueue_many(["charge"] * 300, queue="billing", fair_key="big", lock="db", lock_size=9)
    pause = jobs.pause(**target, until="40m", reason="INC-7")
    assert (pause.name, pause.since, pause.until) == (*target.values(), MONDAY, after("40m"))
    hand.finish("failed")
    held += [retried, jobs.enqueue("charge", queue="billing")]
    for _ in range(39):
        rig.tick("1m")
        assert ([run.schedule_id for run in work(rig)], problems(jobs)) == (["other"], [])
    assert {jobs.get_run(run.id).reason for run in held} == {"held by the pause of its task or its queue"}
    assert (rig.depth("billing"), invariants.faults(redis)) == (0, [])
    assert "still held by a pause" in jobs.runs("minutely")[0].reason
    rig.tick("1m")
    assert problems(jobs) == []
    assert {run.id for run in work(rig)} >= {run.id for run in held}
    assert (rig.states("every-slot"), problems(jobs)) == (["succeeded"] * 5, [])
    [(kind, name)] = target.items()
    assert [(each.action, each.changes[kind], each.reason) for each in jobs.audit(name)][:2] == [
        ("resumed", (None, name), "the pause has ended: INC-7"),
        ("paused", (None, name), "INC-7"),
    ]


def test_a_pause_outlasts_a_restart_of_every_process(jobs, cli, ticker, worker, ledger):
    processes = [ticker(), worker()]
    assert cli("pause", "--task", "record", "--until", "20m").stdout.startswith("paused task record until ")
    held = jobs.enqueue_many(["record"] * 3)
    jobs.upsert_schedule("a", every="1h", task="record")
    for process in processes:
        process.kill()
    ticker(), worker()
    wait_for_state(jobs, jobs.enqueue("sample_tasks:slow", args=[0]), "succeeded")
    held += wait_for(lambda: jobs.runs("a"))
    assert {(jobs.get_run(run.id).state, jobs.get_run(run.id).attempts) for run in held} == {("queued", ())}
    assert 'The task "record" has been paused since' in cli("check").stdout
    assert cli("resume", "--task", "record").stdout == "resumed task record\n"
    for run in held:
        wait_for_state(jobs, run, "succeeded")


def test_the_lines_of_many_tenants_are_held_and_opened_with_no_worker_or_ticker(jobs, rig, redis, no_tasks):
    charge = task("charge", aliases=["bill"])(lambda: None)
    rig.publish()
    jobs.enqueue_many(call(charge).options(fair_key=str(n), queue=QUEUES[n % 2]) for n in range(900))
    jobs.upsert_schedule("by-alias", every="1d", task="bill")
    rig.tick()
    jobs.enqueue("other")
    assert jobs.pause(task="bill").name == "charge"
    assert [rig.depth(queue) for queue in QUEUES] == [0, 1]
    assert jobs.resume(task=charge).name == "charge"
    assert ([rig.depth(queue) for queue in QUEUES], invariants.faults(redis)) == ([450, 452], [])
    assert jobs.resume(task=charge) is None


@pytest.mark.parametrize(
    ("first", "second", "ends"), [(None, "1h", None), ("1h", None, None), ("2h", "1h", "2h")]
)
def test_a_second_pause_never_cuts_the_first_short(jobs, rig, first, second, ends):
    jobs.pause(task="t", until=first, reason="first")
    again = jobs.pause(task="t", until=second)
    assert (again.until, again.reason, len(jobs.audit("t"))) == (ends and after(ends), "first", 2)


def test_a_pause_with_no_end_is_a_problem_after_a_day(jobs, rig):
    jobs.pause(queue="mail", reason="INC-7")
    jobs.pause(task="t", until="3d")
    rig.tick("1d")
    assert problems(jobs) == []
    rig.tick("1s")
    [problem] = [each for each in jobs.check() if (each.kind, each.severity) == ("paused", "problem")]
    assert "with no end (INC-7). `jobtick resume --queue mail`" in problem.message


def test_pauses_come_back_after_redis_has_lost_its_data(jobs, rig, redis):
    jobs.upsert_schedule("a", every="1h")
    rig.tick("1s", times=2)
    jobs.pause(task="a", until="3h")
    rig.tick("1s")
    redis.flushall()
    rig.tick("1s", times=8)
    rig.tick("1h")
    assert (rig.states("a"), rig.take()) == (["queued"], None)
    rig.tick("2h")
    assert rig.take()


def test_bad_targets_are_refused(jobs, cli, monkeypatch, redis):
    for fields, words in (({}, "Nothing is named"), ({"task": "t", "queue": "q"}, "Both task and queue")):
        with pytest.raises(ScheduleError, match=words):
            jobs.pause(**fields)
    assert "Both an id and --task" in cli("pause", "a", "--task", "t").stderr
    assert 'no live worker has the task "chrage"' in cli("pause", "--task", "chrage").stderr
    assert "was not paused" in cli("resume", "--queue", "mail").stderr
    redis.hset("jobs:meta", "pauses", 1000)
    with pytest.raises(StateError, match="1,000 tasks and queues are paused"):
        jobs.pause(task="one-more")


def test_cancel_takes_every_run_of_a_queue_and_no_other(jobs, rig, cli):
    runs = jobs.enqueue_many(["t"] * 700, queue="billing")
    runs.append(jobs.enqueue("u", queue="billing", delay="1d"))
    kept, running = jobs.enqueue("t"), rig.take(["billing"])
    rig.take(["billing"]).finish("failed")
    ids = sorted(run.id for run in runs)
    assert json.loads(cli("cancel", "--queue", "billing", "--dry-run", "--json").stdout) == ids
    assert rig.depth("billing") == 698
    assert "701 runs cancelled" in cli("cancel", "--queue", "billing").stderr
    assert running.renew().stop
    assert [run.id for run in work(rig)] == [kept.id]
    assert jobs.audit()[0].action == "cancelled"
    assert cli("cancel", "--queue", "empty").returncode == 1


def test_remove_takes_a_tag_and_gives_up_no_work_unasked(jobs, cli):
    jobs.upsert_schedules(Schedule(id, cron="0 0 1 1 *", tags=[id[0]]) for id in ("a1", "a2", "b1"))
    assert cli("remove", "--tag", "a", "--dry-run").stdout == "a1 would be removed\na2 would be removed\n"
    jobs.trigger("a2")
    assert 'Removing "a2" would give up 1 waiting run' in cli("remove", "--tag", "a").stderr
    assert len(list(jobs.get_schedules())) == 3
    cli("remove", "--tag", "a", "--force")
    assert ([each.id for each in jobs.get_schedules()], jobs.audit()[0].count) == (["b1"], 2)


def test_a_run_is_found_by_its_key_or_an_argument(jobs, rig, cli, monkeypatch):
    runs = [
        jobs.enqueue("charge", kwargs={"order": 1234}, key="order:1234", queue="billing"),
        jobs.enqueue("charge", args=["1234", 5]),
        jobs.enqueue("charge", args=[{"order": 1234}]),
    ]
    jobs.enqueue("charge", args=[1234], kwargs={"order": 7})
    assert (jobs.get_run("charge", key="order:1234"), jobs.get_run("charge", key="none")) == (runs[0], None)
    assert jobs.runs("charge", where={"order": 1234}) == runs[::-1]
    work(rig)
    assert [jobs.get_run(run.id).queue for run in runs] == ["billing", "jobs", "jobs"]
    found = json.loads(cli("runs", "charge", "--where", "key=order:1234", "--json").stdout)
    assert [(each["id"], each["queue"]) for each in found] == [(runs[0].id, "billing")]
    assert "No run matches" in cli("runs", "--where", "order=9").stderr
    assert "NAME=VALUE" in cli("runs", "--where", "order").stderr
    monkeypatch.setattr(search, "MOST_SEARCHED", 2)
    with pytest.warns(RuntimeWarning, match="Only the newest"):
        assert jobs.runs("charge", where={"order": 1234}) == [jobs.get_run(runs[2].id)]
