"""Redis comes back empty or older: that is reported until it is dismissed, and tickers put the schedules back."""

import json
import random
import time
import tracemalloc
from datetime import timedelta

import pytest

from faults.observing import contents, go_back_to, let_pass, wait_for_more
from jobtick import Runner, Schedule, ScheduleError
from jobtick.services.ticker import Ticker
from jobtick.store.losses import copy
from jobtick.store.losses.marks import Mark
from jobtick.store.records import Process
from jobtick.store.runs import leases
from jobtick.store.scripts import Call
from jobtick.store.upkeep.processes import leave
from support import invariants
from support.rig import LEASE, MONDAY, after
from support.waiting import wait_for


def loss(jobs):
    return next((each.message for each in jobs.check() if each.kind == "emptied"), None)


def recover(rig, *others):
    """The tickers notice, wait for the other processes, and restore."""
    for span in ("0s", "3s", "0s"):
        rig.sleep(span)
        while sum(ticker.sweep() for ticker in (rig.ticker, *others)):
            pass
    rig.tick("1s")
    assert invariants.faults(rig.link.client) == []


def slots(runs):
    return [(run.schedule_id, run.scheduled_for) for run in runs]


def ids(jobs):
    return sorted(each.id for each in jobs.get_schedules())


class HandWorker:
    """A supervisor's heartbeat."""

    def __init__(self, rig):
        self.rig, self.mark = rig, Mark()
        self.process = Process(role="worker", name="w", host="here", pid=1, patience=LEASE)
        self.report()

    def report(self):
        self.rig.link.run(self.mark.send_with(leases.renew(LEASE, self.process, [], [], [])))


def test_schedules_come_back_as_they_were_and_the_alert_stays_until_it_is_dismissed(jobs, rig, redis, cli):
    jobs.sync(
        [Schedule("a", every="1h", tags=["db"], args=["x" * 1000]), Schedule("b", cron="0 5 * * *")],
        group="app",
    )
    jobs.upsert_schedule("c", follows="a")
    rig.tick()
    rig.work()
    jobs.pause("b", until="2d", reason="CHG-1")
    jobs.silence("a", "1d", reason="known")
    rig.tick("1m")
    before = [vars(each) for each in jobs.get_schedules()]
    assert loss(jobs) is None
    redis.flushall()
    recover(rig)
    assert [vars(each) for each in jobs.get_schedules()] == before
    assert "put back 3 schedules" in loss(jobs) and "Waiting runs were lost" in loss(jobs)

    rig.tick("59m")
    assert slots(rig.work()) == [("a", after("1h")), ("c", after("1h"))]
    assert loss(jobs)
    assert json.loads(cli("dismiss", "--kind", "emptied", "--json").stdout) == {
        "kind": "emptied",
        "dismissed": 1,
    }
    rig.tick("2d")
    assert loss(jobs) is None and not jobs.get_schedule("b").paused


def test_dismiss_takes_an_id_or_that_one_kind(jobs, cli):
    with pytest.raises(ScheduleError, match=r'kind.*"failed".*only "emptied"'):
        jobs.dismiss(kind="failed")
    with pytest.raises(ScheduleError, match="either"):
        jobs.dismiss("a", kind="emptied")
    assert cli("dismiss").returncode == 2
    assert jobs.dismiss(kind="emptied") == 0


@pytest.mark.parametrize("afresh", [False, True], ids=["missing", "registered afresh"])
def test_no_slot_runs_twice_though_the_copy_is_older_than_the_runs(jobs, rig, redis, afresh):
    schedules = [
        Schedule("often", every="10s"),
        Schedule("thrice", every="10s", limit=3),
        Schedule("five", every="10s", limit=5),
        Schedule("once", at=after("15s")),
        Schedule("eager", cron="@yearly", immediately=True),
        Schedule("spread", every="10s", jitter="9s"),
        Schedule("after", follows="often", limit=2),
    ]
    jobs.upsert_schedules(schedules)
    ran = []

    def run_until(span):
        while rig.now < after(span):
            rig.tick("1s")
            ran.extend(slots(rig.work()))

    run_until("32s")
    redis.flushall()
    if afresh:
        rig.sleep("1s")
        jobs.upsert_schedules(schedules)
        assert not rig.ticker.tick().schedules
    recover(rig)
    ran.extend(slots(rig.work()))
    run_until("69s")

    def seconds(id):
        return [(slot - MONDAY).total_seconds() for name, slot in ran if name == id]

    assert seconds("often") == seconds("spread") == [0, 10, 20, 30, 40, 50, 60]
    assert [seconds(id) for id in ("thrice", "five", "once", "eager", "after")] == [
        [0, 10, 20],
        [0, 10, 20, 30, 40],
        [15],
        [0],
        [0, 10],
    ]


def test_slots_of_the_outage_go_by_the_missed_policy(jobs, rig, redis):
    jobs.upsert_schedule("a", every="1m", missed="all")
    rig.tick()
    rig.work()
    redis.flushall()
    rig.sleep("2m")
    recover(rig)
    assert slots(rig.work()) == [("a", after("1m")), ("a", after("2m"))]


def test_what_was_changed_after_the_loss_wins_and_the_rest_comes_back(jobs, rig, redis):
    jobs.sync([Schedule(id, every="1h") for id in "abc"], group="app")
    jobs.pause("a", reason="old")
    rig.tick()
    rig.work()
    redis.flushall()
    rig.sleep("10m")
    jobs.upsert_schedule("a", every="1h", args=[2])
    jobs.upsert_schedule("b", every="30m")
    jobs.upsert_schedule("c", every="1h")
    jobs.pause("c", reason="new")
    recover(rig)
    a, b, c = map(jobs.get_schedule, "abc")
    assert (a.args, a.pause_reason, a.group) == ([2], "old", "app")
    assert (b.next, c.pause_reason) == (after("30m"), "new")
    assert rig.work() == []


def test_what_was_removed_on_purpose_stays_removed(jobs, rig, redis):
    jobs.upsert_schedules([Schedule(id, every="1h") for id in ("before", "after", "again", "kept")])
    jobs.sync([Schedule(id, every="1h") for id in ("pruned", "synced")], group="app")
    jobs.pause("again")
    rig.tick()
    jobs.remove_schedule("before")
    rig.tick("1s")
    redis.flushall()
    rig.sleep("1s")
    for id in ("after", "again"):
        jobs.remove_schedule(id)
    jobs.upsert_schedule("again", every="1h")
    jobs.sync([Schedule("synced", every="1h")], group="app", prune=True)
    recover(rig)
    assert ids(jobs) == ["again", "kept", "synced"]
    assert not jobs.get_schedule("again").paused


def test_a_groups_generation_comes_back(jobs, rig, redis):
    jobs.sync([Schedule("a", every="1h")], group="app", generation=7)
    rig.tick()
    redis.flushall()
    recover(rig)
    assert jobs.sync([Schedule("old", every="1h")], group="app", prune=True, generation=6).stale


def test_older_data_is_brought_up_to_date_and_repeats_no_slot(jobs, rig, redis):
    jobs.upsert_schedules([Schedule(id, every="1m", missed="all") for id in ("a", "paused", "gone")])
    jobs.upsert_schedule("running", every="1h", queue="long")
    rig.tick()
    hand = rig.take(["long"])
    older = contents(redis)  # with a run of each waiting or running
    hand.finish()
    rig.work()
    jobs.pause("paused")
    jobs.remove_schedule("gone")
    jobs.upsert_schedule("a", every="1m", missed="all", args=[2])
    jobs.upsert_schedule("new", cron="@yearly")
    for _ in range(3):
        rig.tick("1m")
        rig.work()
    go_back_to(redis, older)
    jobs.enqueue("written since", queue="other")
    recover(rig)
    assert ids(jobs) == ["a", "new", "paused", "running"]
    assert (jobs.get_schedule("a").args, jobs.get_schedule("paused").paused) == ([2], True)
    rig.tick("2s", times=30)
    assert slots(rig.work()) == [("a", after("4m"))]
    assert rig.take(["long"]) is None
    assert loss(jobs)


def test_a_worker_alone_notices_and_a_process_that_is_new_does_not(jobs, rig, redis):
    worker = HandWorker(rig)
    older = contents(redis)
    worker.report()
    go_back_to(redis, older)
    rig.tick("1s")
    assert loss(jobs) is None
    worker.report()
    assert "No ticker has put schedules back" in loss(jobs)


def test_writes_that_no_replica_confirmed_may_go_unreported(jobs, rig, redis):
    worker = HandWorker(rig)
    older = contents(redis)
    renewal = worker.mark.send_with(leases.renew(LEASE, worker.process, [], [], []))

    def unconfirmed():
        answer = yield next(renewal)
        with pytest.raises(StopIteration):
            renewal.send(answer | {"unconfirmed": True})

    rig.link.run(unconfirmed())
    go_back_to(redis, older)
    worker.report()
    assert loss(jobs) is None


def test_a_process_that_was_away_for_days_reports_no_loss(jobs, rig, redis):
    worker = HandWorker(rig)
    rig.tick("2d")
    assert redis.zcard("jobs:marks") == 1
    worker.report()
    assert loss(jobs) is None


def test_a_process_that_reports_late_does_not_open_a_dismissed_loss_again(jobs, rig, redis):
    worker = HandWorker(rig)
    rig.tick()
    redis.flushall()
    recover(rig)
    jobs.dismiss(kind="emptied")
    worker.report()
    assert loss(jobs) is None
    redis.flushall()
    worker.report()
    assert loss(jobs)


def test_slots_go_on_from_the_ticker_that_saw_the_most(jobs, rig, redis):
    jobs.upsert_schedule("a", every="10s", missed="all", limit=4)
    other = Ticker(rig.link, None)
    other.sweep()
    rig.tick()
    rig.work()
    rig.sleep("10s")
    other.tick()
    assert len(rig.work()) == 1
    redis.flushall()
    recover(rig, other)
    rig.tick("1m")
    assert slots(rig.work()) == [("a", after("20s")), ("a", after("30s"))]
    assert "put back 1 schedule that" in loss(jobs)


def test_slots_that_a_silent_ticker_may_have_made_are_missed_and_not_run(jobs, rig, redis):
    jobs.upsert_schedule("a", every="10s", missed="all")
    Ticker(rig.link, None).sweep()
    rig.tick()
    rig.work()
    rig.sleep("25s")
    redis.flushall()
    recover(rig)
    assert (rig.work(), rig.history("a")) == ([], [("missed", 2)])
    rig.tick("1s")
    assert slots(rig.work()) == [("a", after("30s"))]


def test_a_ticker_with_an_old_copy_undoes_nothing(jobs, rig, redis):
    jobs.upsert_schedules([Schedule(id, every="1h") for id in ("resumed", "changed", "removed")])
    jobs.pause("resumed")
    stale = Ticker(rig.link, None)
    stale.sweep()
    rig.tick()
    rig.work()
    rig.tick("1m")
    jobs.resume("resumed")
    jobs.upsert_schedule("changed", every="2h")
    jobs.remove_schedule("removed")
    rig.tick("1m")
    before = [vars(each) for each in jobs.get_schedules()]
    redis.flushall()
    recover(rig)
    recover(rig, stale)
    assert [vars(each) for each in jobs.get_schedules()] == before


@pytest.mark.parametrize("worker_is", ["cut off", "in touch", "stopped"])
def test_nothing_overlaps_an_attempt_that_a_silent_worker_may_have(jobs, rig, redis, worker_is):
    worker = HandWorker(rig)
    jobs.upsert_schedule("alone", every="10s")
    jobs.upsert_schedule("crowded", every="10s", overlap="allow")
    if worker_is == "stopped":
        rig.link.run(leave(worker.process.name))
    rig.tick()
    redis.flushall()
    if worker_is == "in touch":
        worker.report()
    recover(rig)
    jobs.enqueue("locked", lock="db")
    rig.tick("6s")
    started = {run.schedule_id for run in rig.work()}
    if worker_is == "cut off":
        rig.tick("64s")
        assert started == {run.schedule_id for run in rig.work()} == {"crowded"}
        rig.tick("1s")
        started |= {run.schedule_id for run in rig.work()}
    assert started == {"alone", "crowded", "locked"}


def test_a_second_loss_in_the_middle_of_a_restore_starts_it_again(jobs, rig, redis):
    jobs.upsert_schedules([Schedule(f"s{n}", every="1h") for n in range(450)])
    rig.tick()
    rig.tick("1s")
    redis.flushall()
    rig.tick()
    rig.sleep("3s")
    while not redis.exists("jobs:due"):
        rig.ticker.sweep()
    partly = contents(redis)
    rig.ticker.sweep()
    go_back_to(redis, partly)
    recover(rig)
    assert len(ids(jobs)) == 450 and rig.take() is None


def test_an_external_slot_cannot_be_claimed_again(jobs, rig, redis):
    jobs.upsert_schedule("e", every="1m", external=True, command="true")
    rig.tick()
    rig.call("e").finish()
    redis.flushall()
    recover(rig)
    assert rig.call("e").why == "taken"
    rig.tick("56s")
    assert rig.call("e").run.scheduled_for == after("1m")
    assert rig.states("e") == ["running"]


def test_check_says_when_the_copy_has_no_room(jobs, rig, monkeypatch):
    def advice():
        rig.tick("46s", times=3)
        return [each.message for each in jobs.check() if each.kind == "uncopied"]

    monkeypatch.setattr(copy, "MOST_SCHEDULES", 3)
    jobs.upsert_schedules([Schedule(id, cron="@yearly") for id in "abcde"])
    assert "no room for 2." in advice()[0]
    for id in rig.ticker._keeper.copy.ids[:2]:
        jobs.remove_schedule(id)
    assert advice() == []


def test_the_copy_reads_only_what_has_changed(jobs, rig, monkeypatch):
    jobs.upsert_schedules([Schedule(f"s{n}", cron="@yearly") for n in range(20)])
    rig.tick("1m", times=2)
    read, serve = [], rig.link._serve

    def note(request):
        if isinstance(request, Call) and request.script == "losses/read_records":
            read.extend(request.request["ids"])
        return serve(request)

    monkeypatch.setattr(rig.link, "_serve", note)
    rig.tick("30s", times=5)
    jobs.pause("s7")
    rig.tick("30s", times=5)
    assert read == ["s7"]


def test_a_ticker_that_has_fallen_behind_the_log_of_changes_reads_everything(jobs, rig, redis):
    jobs.upsert_schedules([Schedule(id, cron="@yearly") for id in "abc"])
    rig.tick()
    jobs.pause("a")
    jobs.remove_schedule("b")
    for number in range(1001):
        jobs.upsert_schedule("c", cron="@yearly", args=[number])
    rig.tick("1s")
    redis.flushall()
    recover(rig)
    assert [(each.id, each.paused) for each in map(jobs.get_schedule, ids(jobs))] == [
        ("a", True),
        ("c", False),
    ]


@pytest.mark.long
def test_real_processes_go_on_after_redis_restarts_empty(
    server, jobs, ticker, worker, spawn, webhook, ledger
):
    jobs.upsert_schedule("record", every="200ms", missed="all")
    ticker(), ticker(), worker(), spawn("watch", "--interval", "200ms", "--notify", webhook.url)
    wait_for_more(ledger, 8)
    restart_empty(server)
    assert "put back 1 schedule" in webhook.wait("emptied")["message"]
    wait_for_more(ledger, 20)
    started = [entry["slot"] for entry in ledger.entries("start")]
    assert len(started) == len(set(started))


@pytest.mark.long
def test_an_application_with_a_runner_gets_its_schedules_back(url, jobs, redis):
    jobs.upsert_schedule("report", cron="@yearly")
    jobs.pause("report")
    with Runner(url=url):
        wait_for(lambda: redis.exists("jobs:marks"))
        let_pass(jobs, 0.4)
        redis.flushall()
        wait_for(lambda: "report" in ids(jobs))
    assert jobs.get_schedule("report").paused and loss(jobs)


def test_a_pause_and_a_removal_are_copied_without_waiting_for_a_sweep(jobs, rig, redis):
    jobs.upsert_schedules([Schedule(id, cron="@yearly") for id in "ab"])
    rig.tick()
    with redis.pubsub(ignore_subscribe_messages=True) as listener:
        listener.subscribe(f"{rig.link.keys.own}wake")
        for change in (lambda: jobs.pause("a"), lambda: jobs.remove_schedule("b")):
            change()
            wait_for(lambda: listener.get_message(timeout=0.05), "a ticker to be woken")
            rig.ticker.step(sweep_at=float("inf"))
    redis.flushall()
    recover(rig)
    assert [(each.id, each.paused) for each in jobs.get_schedules()] == [("a", True)]


def restart_empty(server):
    server.stop()
    for file in [*server.folder.rglob("appendonly*.*"), *server.folder.glob("*.rdb")]:
        file.unlink()
    server.start()


def many(count):
    return [
        Schedule(
            f"tenant-{n}:report", cron=f"{n % 60} 4 1 1 *", task="reports.send", args=[n], tags=["reports"]
        )
        for n in range(count)
    ]


@pytest.mark.slow
def test_50000_schedules_are_back_within_30_s(server, jobs, ticker, redis):
    def copied():
        """Whether the ticker has nothing more to read."""
        before = redis.info("commandstats")["cmdstat_evalsha"]["calls"]
        time.sleep(1)
        return redis.info("commandstats")["cmdstat_evalsha"]["calls"] - before < 6

    jobs.sync(many(50_000), group="app")
    paused = [f"tenant-{n}:report" for n in range(0, 50_000, 100)]
    for id in paused:
        jobs.pause(id)
    ticker()
    wait_for(copied, timeout=60)
    restart_empty(server)
    began = time.monotonic()
    wait_for(lambda: "put back 50,000 schedules" in (loss(jobs) or ""), timeout=30)
    print(f"back after {time.monotonic() - began:.1f} s")
    found = list(jobs.get_schedules())
    assert len(found) == 50_000 and {each.id for each in found if each.paused} == set(paused)


@pytest.mark.slow
@pytest.mark.parametrize("size", [0, 5000], ids=["usual", "large"])
def test_the_copy_takes_at_most_50_mb(jobs, rig, size):
    noise = random.Random(1).randbytes
    jobs.upsert_schedules(
        [Schedule(f"s{n}", cron="@yearly", args=[noise(size // 10).hex()]) for n in range(50_000)]
        if size
        else many(50_000)
    )
    tracemalloc.start()
    for _ in range(110):
        rig.tick(timedelta(seconds=1))
    used = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"the copy took {used / 1e6:.1f} MB")
    assert used < 50e6
    assert any(each.kind == "uncopied" for each in jobs.check()) == bool(size)
