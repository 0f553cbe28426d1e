"""Pings, against a stand-in for Healthchecks."""

from types import SimpleNamespace

import pytest

from jobtick.alerts.pings import run_address
from jobtick.services import watchdog as watchdog_module
from jobtick.store.runs import attempts
from support.kinds import at_both
from support.services import CHECK
from support.waiting import wait_for, wait_for_state

URL = f"https://hc-ping.com/{CHECK}"
UNKNOWN = "https://hc-ping.com/11111111-2222-4333-8444-555555555555"


def signals_by_run(services, count):
    wait_for(lambda: len(services.pings) >= count, f"{count} pings")
    runs = {}
    for ping in services.pings:
        runs.setdefault(ping.rid, []).append(ping.signal)
    assert None not in runs
    return list(runs.values())


def test_the_watchdog_logs_a_check_that_does_not_exist(services, spawn):
    output = spawn("watch", "--ping", UNKNOWN).wait_for_output("not found")
    assert "ping-failed" in output
    assert "5555" not in output


def test_a_worker_logs_a_check_that_does_not_exist(services, jobs, worker):
    process = worker()
    jobs.upsert_schedule("a", cron="@yearly", command="true", ping_url=UNKNOWN)
    wait_for_state(jobs, jobs.trigger("a"), "succeeded")
    wait_for(lambda: process.output.count("ping-failed") == 2)
    assert services.refused == ["OK (not found)"] * 2
    assert "5555" not in process.output


@pytest.mark.parametrize(("interval", "recorded", "refused"), [(10, 3, 0), (12, 3, 0), (15, 4, 0), (5, 5, 3)])
def test_a_minute_of_rounds_keeps_to_the_limit_or_slows_down_to_it(
    services, jobs, monkeypatch, interval, recorded, refused
):
    clock, logged = SimpleNamespace(), []
    monkeypatch.setattr(watchdog_module, "time", clock)
    watchdog = watchdog_module.Watchdog(
        jobs._link, [], interval, URL, lambda event, *_, **more: logged.append(event)
    )
    for second in range(0, 60, interval):
        clock.monotonic = lambda second=second: second
        watchdog._round()
        watchdog._calls["ping"].result()
    assert (len(services.pings), logged) == (recorded, ["ping-failed"] * refused)


def test_overlapping_runs_each_have_a_rid(services, jobs, worker, tmp_path):
    worker(concurrency=2)
    command = f"until [ -e {tmp_path}/gate ]; do sleep 0.05; done"
    jobs.upsert_schedule("a", cron="@yearly", command=command, overlap="allow", ping_url=URL)
    jobs.trigger("a")
    jobs.trigger("a")
    assert signals_by_run(services, 2) == [["start"], ["start"]]
    (tmp_path / "gate").touch()
    assert signals_by_run(services, 4) == [["start", "success"]] * 2


@at_both
def test_a_run_that_is_cancelled_while_it_runs_ends_its_ping(services, jobs, worker):
    worker()
    jobs.upsert_schedule("a", cron="@yearly", command="sleep 60", ping_url=URL)
    run = jobs.trigger("a")
    wait_for(lambda: services.pings)
    jobs.cancel(run.id)
    assert signals_by_run(services, 2) == [["start", "fail"]]
    assert services.pings[1].body == "cancelled: cancelled on request"


@pytest.mark.parametrize("action", ["cancel", "remove_schedule"])
def test_a_run_that_is_cancelled_between_attempts_ends_its_ping(services, jobs, worker, action):
    worker()
    jobs.upsert_schedule("a", cron="@yearly", command="false", backoff="1h", ping_url=URL)
    wait_for_state(jobs, jobs.trigger("a"), "retrying")
    wait_for(lambda: services.pings)
    getattr(jobs, action)("a")
    assert signals_by_run(services, 2) == [["start", "fail"]]


@at_both
def test_a_run_that_is_replaced_ends_its_ping_before_the_next_starts(services, jobs, worker):
    worker()
    jobs.upsert_schedule("a", cron="@yearly", command="sleep 60", overlap="replace", ping_url=URL)
    jobs.trigger("a")
    wait_for(lambda: services.pings)
    jobs.trigger("a")
    assert signals_by_run(services, 3) == [["start", "fail"], ["start"]]
    assert services.pings[-1].signal == "start"


def test_a_run_that_times_out_has_one_rid_in_both_processes(services, jobs, worker):
    worker()
    jobs.upsert_schedule("a", cron="@yearly", command="sleep 60", timeout="1s", attempts=1, ping_url=URL)
    jobs.trigger("a")
    assert signals_by_run(services, 2) == [["start", "fail"]]


def test_a_cancelled_run_whose_process_dies_leaves_one_notice_and_no_hook_to_call(rig):
    rig.jobs.upsert_schedule("a", cron="@yearly", ping_url=URL)
    rig.jobs.trigger("a")
    hand = rig.take()
    rig.jobs.cancel("a")
    hand.abandon(attempts.Outcome("lost", "It died."))
    assert [(each.ping_url, each.cut_short) for each in notices(rig)] == [(URL, True)]


def test_a_run_that_never_pinged_its_start_leaves_no_notice(rig):
    rig.jobs.upsert_schedule("plain", cron="@yearly", backoff="1h")
    rig.jobs.upsert_schedule("unstarted", cron="@yearly", ping_url=URL)
    rig.jobs.trigger("plain")
    rig.take().finish("failed")
    rig.jobs.trigger("unstarted")
    rig.jobs.cancel("plain")
    rig.jobs.cancel("unstarted")
    assert (rig.states("plain"), rig.states("unstarted"), notices(rig)) == (["cancelled"], ["cancelled"], [])


def notices(rig):
    wanted = attempts.Wanted([0, 1], ["jobs"], notices=True)
    return rig.link.run(attempts.exchange(attempts.Holder("reader", 30_000, 2), (), wanted)).taken


def test_the_longest_error_fits_in_what_healthchecks_keeps(services, jobs, spawn, tmp_path):
    (tmp_path / "wordy.py").write_text(
        "import jobtick\n@jobtick.task('wordy')\ndef wordy(): raise ValueError('\\U0001f600' * 50_000)"
    )
    spawn("worker", "--import", "wordy", "--concurrency", 1)
    jobs.upsert_schedule("wordy", cron="@yearly", attempts=1, ping_url=URL)
    run = wait_for_state(jobs, jobs.trigger("wordy"), "failed")
    assert signals_by_run(services, 2) == [["start", "fail"]]
    assert services.pings[1].body == run.attempts[0].error
    assert "😀" * 400 in services.pings[1].body


@pytest.mark.parametrize(
    ("url", "start"),
    [
        (f"https://hc.example.com/ping/{CHECK}/", f"https://hc.example.com/ping/{CHECK}/start?rid="),
        ("https://hc-ping.com/key/db?create=1", "https://hc-ping.com/key/db/start?create=1&rid="),
        ("https://hc.example.com/ping/key/db", "https://hc.example.com/ping/key/db/start?rid="),
        ("https://example.com/api/push/abc?up=1", "https://example.com/api/push/abc/start?up=1"),
    ],
)
def test_only_a_url_like_healthchecks_gets_a_rid(url, start):
    address = run_address(url, "/start", "a-1")
    assert (address[:-36] if start.endswith("rid=") else address) == start


def test_the_error_in_a_ping_is_masked(jobs, worker, webhook):
    worker()
    fields = {"task": "builtins:int", "args": ["password=x1y2z3"], "attempts": 1, "ping_url": webhook.url}
    jobs.upsert_schedule("a", at="2099-01-01", **fields)
    jobs.trigger("a")
    body = wait_for(lambda: dict(webhook.received).get("/fail"))
    assert body.endswith(b"'password=***'")
