import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from itertools import pairwise

import pytest

import jobtick
from jobtick import NotFoundError, Schedule, ScheduleError, Scheduler
from jobtick.services.ticker import plan_batch
from jobtick.store.schedules import slots
from support.rig import MONDAY, after


def test_two_replicas_register_two_schedules(url, monkeypatch):
    monkeypatch.setenv("JOBS_REDIS_URL", url)
    statuses = []
    for upsert in (Scheduler(url).upsert_schedule, jobtick.upsert_schedule):
        statuses.append(upsert("orphan-files", cron="30 3 * * *", tz="Asia/Tashkent").status)
        statuses.append(upsert("stuck-notifications", every="5m").status)
    assert statuses == ["created", "created", "unchanged", "unchanged"]
    assert [each.id for each in Scheduler().get_schedules()] == ["orphan-files", "stuck-notifications"]


def test_a_stored_schedule_runs_at_the_slots_of_its_zone(rig, jobs):
    rig.set(datetime.fromisoformat("2026-10-27T20:00:00Z"))
    jobs.upsert_schedule("orphan-files", cron="30 3 * * *", tz="Asia/Tashkent")
    slots = []
    for _ in range(72 * 2):
        rig.tick("30m")
        slots += [f"{run.scheduled_for:%d %H:%M}" for run in rig.work()]
    assert slots == ["27 22:30", "28 22:30", "29 22:30"]


def test_of_two_first_upserts_at_once_one_creates(url):
    clients, together = [Scheduler(url), Scheduler(url)], threading.Barrier(2)

    def register(client, id):
        together.wait()
        return client.upsert_schedule(id, every="1h").status

    with ThreadPoolExecutor(2) as pool:
        for id in map(str, range(30)):
            assert sorted(pool.map(register, clients, [id, id])) == ["created", "unchanged"]


def test_constant_upserts_under_three_tickers_cost_no_slot(url, ticker, worker, ledger):
    for start in (ticker, ticker, ticker, worker):
        start()
    done = threading.Event()

    def register():
        with Scheduler(url) as client:
            while not done.wait(0.005):
                client.upsert_schedule("record", every="1s", missed="all")

    with ThreadPoolExecutor(8) as pool:
        loops = [pool.submit(register) for _ in range(8)]
        try:
            ledger.wait(4)
        finally:
            done.set()
    assert [loop.result() for loop in loops] == [None] * 8
    slots = [entry["slot"] for entry in ledger.wait(len(ledger.entries()) + 1)]
    assert {round(later - earlier, 3) for earlier, later in pairwise(slots)} == {1}


@pytest.mark.parametrize(
    "change", [{}, {"args": [2]}, {"jitter": "5m"}, {"end": "2030-01-01"}, {"tz": "Asia/Tokyo"}]
)
def test_registering_again_keeps_an_overdue_slot(rig, jobs, change):
    jobs.upsert_schedule("a", every="1h", start=after("1h"), args=[1])
    rig.sleep("70m")
    result = jobs.upsert_schedule("a", **{"every": "1h", "start": after("1h"), "args": [1], **change})
    assert (result.status, result.next) == ("updated" if change else "unchanged", after("1h"))
    rig.tick()
    assert [run.scheduled_for for run in rig.work()] == [after("1h")]


def test_hourly_deploys_leave_a_daily_grid_alone(rig, jobs):
    slots = []
    for deploy in range(50):
        jobs.upsert_schedule("a", every="24h", kwargs={"release": deploy})
        rig.tick()
        slots += [run.scheduled_for for run in rig.work()]
        rig.sleep("1h")
    assert slots == [MONDAY, after("24h"), after("48h")]


@pytest.mark.parametrize(
    "meddle",
    [
        lambda jobs: jobs.upsert_schedule("a", cron="0 12 * * *"),
        lambda jobs: jobs.pause("a"),
        lambda jobs: jobs.remove_schedule("a"),
        lambda jobs: (jobs.pause("a"), jobs.resume("a")),
        lambda jobs: (jobs.remove_schedule("a"), jobs.upsert_schedule("a", cron="0 12 * * *")),
    ],
    ids=["edit", "pause", "remove", "pause and resume", "remove and make again"],
)
def test_a_change_between_a_tickers_read_and_write_stops_the_old_slot(rig, jobs, meddle):
    jobs.upsert_schedule("a", every="1h")
    plans, _ = plan_batch(rig.link.run(slots.read_due("slow", 10)))
    assert len(plans) == 1
    meddle(jobs)
    before = jobs.runs("a")
    assert rig.link.run(slots.apply_plans(plans)) == []
    assert jobs.runs("a") == before


def test_a_change_of_timing_goes_on_from_now_and_records_what_was_overdue(rig, jobs):
    jobs.upsert_schedule("a", cron="0 * * * *")
    rig.sleep("150m")
    assert jobs.upsert_schedule("a", every="30m").next == after("3h")
    [entry] = jobs.runs("a")
    assert (entry.state, entry.slots, entry.reason) == ("skipped", 3, "its timing was changed")


def test_moving_a_one_off_into_the_past_is_recorded_and_does_not_fire(rig, jobs):
    jobs.upsert_schedule("a", at=after("1h"))
    assert jobs.upsert_schedule("a", at="2020-01-01").next is None
    assert rig.states("a") == ["skipped"]


def test_a_run_keeps_the_definition_that_it_was_made_with(rig, jobs):
    jobs.upsert_schedule("a", every="1h", args=["old"], attempts=2, backoff="0s")
    rig.tick()
    jobs.upsert_schedule("a", every="1h", args=["new"], attempts=1)
    for _ in range(2):
        hand = rig.take()
        assert hand.schedule.args == ["old"]
        hand.finish("failed")
    assert rig.states("a") == ["failed"]


def test_a_pause_survives_upserts_and_resume_goes_on_from_now(rig, jobs):
    jobs.upsert_schedule("a", every="1h")
    assert jobs.pause("a").paused
    assert jobs.upsert_schedule("a", every="2h").next is None
    rig.tick("5h")
    assert jobs.resume("a").next == after("6h")
    assert [run.scheduled_for for run in rig.work()] == [after("0s")]  # it was due as the pause began
    assert jobs.resume("a").next == after("6h")


def test_a_definition_that_still_says_paused_does_not_undo_a_resume(rig, jobs):
    assert jobs.upsert_schedule("a", every="1h", paused=True, immediately=True).next is None
    jobs.resume("a")
    assert jobs.upsert_schedule("a", every="1h", paused=True, immediately=True).status == "unchanged"
    assert not jobs.get_schedule("a").paused


def test_a_removal_cancels_what_waits_and_lets_an_attempt_finish_with_no_retry(rig, jobs):
    jobs.upsert_schedule("a", every="1s", overlap="allow")
    rig.tick()
    rig.take().finish("failed")
    rig.tick("1s")
    running = rig.take()
    rig.tick("1s")
    jobs.remove_schedule("a")
    assert rig.states("a") == ["cancelled", "running", "cancelled"]
    assert running.renew().stop is None
    assert running.finish("failed").ended == "failed"
    rig.tick("1h")
    assert rig.take() is None


@pytest.mark.parametrize("act", ["remove_schedule", "cancel"])
def test_any_number_of_waiting_runs_is_cancelled(rig, jobs, redis, act):
    jobs.upsert_schedule("a", every="1s", overlap="allow", missed="all")
    rig.tick("699s")
    assert rig.depth() == 700
    getattr(jobs, act)("a")
    assert rig.take() is None
    assert redis.keys("rq:job:*") == []


def test_a_schedule_made_again_does_not_overlap_its_old_attempt(rig, jobs):
    jobs.upsert_schedule("a", every="1h")
    rig.tick()
    running = rig.take()
    jobs.remove_schedule("a")
    assert jobs.upsert_schedule("a", every="1h").status == "created"
    rig.tick()
    assert rig.take() is None
    assert running.finish().ended == "succeeded"


def test_bulk_upsert_answers_in_order_and_the_later_of_two_definitions_wins(jobs):
    jobs.upsert_schedule("s1", every="2h")
    schedules = [Schedule(f"s{number}", every="1h") for number in range(600)] + [Schedule("s1", every="2h")]
    seen = []
    results = jobs.upsert_schedules(iter(schedules), on_progress=seen.append)
    assert [result.schedule for result in results] == schedules
    assert [result.status for result in (*results[:3], results[-1])] == [
        "created",
        "updated",
        "created",
        "updated",
    ]
    assert jobs.get_schedule("s1").every == timedelta(hours=2)
    assert [each.id for each in jobs.get_schedules()] == sorted(f"s{number}" for number in range(600))
    assert seen[-1] == 601


def test_bulk_upsert_stores_nothing_if_one_is_invalid(jobs, redis):
    with pytest.raises(ScheduleError):
        jobs.upsert_schedules(Schedule(f"s{n}", every="1h" if n < 900 else "soon") for n in range(1000))
    assert redis.keys() == []


def test_prefixes_keep_schedules_apart(url, pytestconfig):
    one = Scheduler(url, prefix="one")
    one.upsert_schedule("a", every="1h")
    assert Scheduler(url, prefix="two").get_schedule("a") is None
    home, start = one._link.client, b"{one}:" if pytestconfig.getoption("cluster") else b"one:"
    assert all(key.startswith(start) for key in home.scan_iter() if not key.endswith(b"rq:jobtick:queues"))
    assert home.hget(start + b"meta", "format") == b"3"


@pytest.mark.parametrize(
    "id", ["digest:user:42", "a.b/c d", "<b>\"'</b>", "отчёт 報告", "-x", "_1", "é" * 200]
)
def test_any_printable_id_works_and_gives_a_run_id_that_rq_allows(rig, jobs, id):
    jobs.upsert_schedule(id, every="1h")
    rig.tick()
    [run] = rig.work()
    assert run.schedule_id == jobs.get_schedule(id).id == id
    assert run.id.isascii()
    assert run.id[0].isalnum()
    assert run.id.replace("-", "").isalnum()


def test_an_absent_schedule(jobs):
    jobs.upsert_schedule("report", every="1h")
    assert (jobs.get_schedule("reprot"), jobs.remove_schedule("reprot"), jobs.runs("reprot")) == (
        None,
        False,
        [],
    )
    for act in (jobs.pause, jobs.resume, jobs.trigger, jobs.cancel, jobs.retry):
        with pytest.raises(NotFoundError, match='Did you mean "report"'):
            act("reprot")
