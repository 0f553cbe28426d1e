import json
import signal
from datetime import UTC, datetime, timedelta

import pytest

from jobtick import Schedule, Scheduler
from support.rig import Rig
from support.waiting import wait_for


@pytest.fixture
def watch(spawn, webhook, redis):
    def watch(*args, route=None):
        process = spawn("watch", "--interval", "100ms", "--notify", route or webhook.url, *args)
        process.wait_for_output("started")
        wait_for(lambda: redis.keys("jobs:route:*"), "its first round")
        return process

    return watch


class PastRig(Rig):
    def set(self, moment):
        """A client that has closed keeps its clock to itself, so the test's other clients stay in the present."""
        super().set(moment)
        self.jobs.close()


@pytest.fixture
def past(url):
    """A rig whose clock is hours behind, to leave a history that real processes then meet."""
    rig = PastRig(Scheduler(url))
    rig.set(datetime.now(UTC) - timedelta(hours=3))
    return rig


def flush(past, webhook):
    """Alerts go out in order, so once this one has come, all earlier ones have."""
    name = f"marker-{len(webhook.received)}"
    past.jobs.enqueue(name, queue="markers", attempts=1)
    past.take(["markers"]).finish("failed")
    wait_for(lambda: any(each["schedule"] == name for each in webhook.alerts()))


def story(webhook, schedule):
    return [(each["kind"], each["state"]) for each in webhook.alerts() if each["schedule"] == schedule]


def test_a_failure_is_told_once_with_its_log_despite_refusals_and_so_is_its_recovery(
    jobs, ticker, worker, watch, webhook, past, tmp_path
):
    webhook.refusals = [500, 500]
    ticker(), worker(), watch(), watch()
    command = "test -e fixed || { echo disk is full; exit 28; }"
    jobs.upsert_schedule("backup", every="500ms", command=command, attempts=2, backoff="0s", missed="all")
    alert = webhook.wait("failed")
    assert (alert["schedule"], alert["exit_code"], alert["log_tail"]) == ("backup", 28, "disk is full\n")
    assert all(part in alert["message"] for part in ("Exit status 28", "disk is full"))
    assert alert["at"].endswith("Z")
    assert len(webhook.refused) == 2
    wait_for(lambda: jobs.get_schedule("backup").totals["failed"] >= 3)
    (tmp_path / "fixed").touch()
    wait_for(lambda: not jobs.retry_failed("backup") and not jobs.get_schedule("backup").failing)
    assert webhook.wait("failed", "resolved")["incident"] == alert["incident"]
    flush(past, webhook)
    assert story(webhook, "backup") == [("failed", "firing"), ("failed", "resolved")]


def test_a_failure_that_heals_while_no_watchdog_looks_is_still_told(watch, webhook, past):
    assert watch().stop() == 0
    run = past.jobs.enqueue("a", attempts=1)
    past.work("failed")
    past.jobs.retry(run.id)
    past.work()
    watch()
    webhook.wait("failed", "resolved")
    assert story(webhook, "a") == [("failed", "firing"), ("failed", "resolved")]


def test_a_new_route_hears_only_of_what_is_still_wrong(watch, webhook, past):
    past.jobs.enqueue_many(["healed", "open"], attempts=1)
    past.work("failed")
    past.jobs.retry("healed")
    past.work()
    watch()
    flush(past, webhook)
    assert (story(webhook, "healed"), story(webhook, "open")) == ([], [("failed", "firing")])


def test_with_every_ticker_and_worker_killed_one_overdue_alert_comes_and_then_one_recovery(
    jobs, ticker, worker, watch, webhook, past
):
    doomed = [ticker(), worker("--lease", "2s")]
    jobs.upsert_schedule("record", every="300ms", alert_after="4s")
    watch(), watch()
    wait_for(lambda: jobs.get_schedule("record").last_success)
    for process in doomed:
        process.signal(signal.SIGKILL)
    webhook.wait("overdue")
    webhook.wait("no-worker")
    ticker(), worker()
    webhook.wait("overdue", "resolved")
    webhook.wait("no-worker", "resolved")
    flush(past, webhook)
    assert [each["state"] for each in webhook.alerts("overdue")] == ["firing", "resolved"]


def test_a_run_that_hangs_is_named_in_the_overdue_alert(jobs, ticker, worker, watch, webhook, ledger):
    ticker(), worker(), watch()
    jobs.upsert_schedule("gated", every="200ms", alert_after="3s")
    [start] = ledger.wait()
    assert webhook.wait("overdue")["message"] == f'"gated" is overdue: run {start["run"]} is still running.'


def test_with_no_worker_one_job_waits_and_an_alert_fires(jobs, ticker, watch, webhook, redis):
    ticker(), watch()
    jobs.upsert_schedule("a", every="100ms")
    assert 'queue "jobs"' in webhook.wait("no-worker")["message"]
    wait_for(lambda: jobs.get_schedule("a").totals.get("missed", 0) >= 10)
    assert redis.llen("rq:queue:jobs") == 1


def test_after_an_outage_of_the_tickers_a_slot_runs_late_or_is_missed_and_either_is_told(
    jobs, ticker, worker, watch, webhook, past, ledger
):
    slot = past.now + timedelta(hours=2)
    past.jobs.upsert_schedule("patient", at=slot, task="record")
    past.jobs.upsert_schedule("strict", at=slot, task="record", deadline="2m")
    watch()
    webhook.wait("no-ticker")
    ticker(), worker()
    assert (webhook.wait("late")["schedule"], webhook.wait("missed")["schedule"]) == ("patient", "strict")
    webhook.wait("no-ticker", "resolved")
    assert [entry["schedule"] for entry in ledger.wait()] == ["patient"]
    assert [run.state for run in jobs.runs("strict")] == ["missed"]


def test_each_watchdog_tells_that_redis_is_down_and_back(watch, webhook, server):
    watch(), watch()
    server.stop()
    wait_for(lambda: len(webhook.alerts("redis-down", "firing")) == 2)
    server.start()
    wait_for(lambda: len(webhook.alerts("redis-down", "resolved")) == 2)
    assert len({each["incident"] for each in webhook.alerts("redis-down")}) == 2


def test_a_reminder_needs_no_redis(watch, webhook, server):
    watch("--repeat", "1s")
    server.stop()
    first, second = wait_for(lambda: webhook.alerts("redis-down")[1:] and webhook.alerts("redis-down"))[:2]
    assert (second["reminder"], second["incident"]) == (True, first["incident"])


def test_a_corrupt_schedule_is_told_and_the_others_keep_firing(
    jobs, ticker, worker, watch, webhook, redis, ledger
):
    for id in ("record", "corrupt"):
        jobs.upsert_schedule(id, every="200ms")
    redis.hset("jobs:definitions", "corrupt", "\0")
    ticker(), worker(), watch()
    assert webhook.wait("broken")["schedule"] == "corrupt"
    ledger.wait(len(ledger.entries()) + 2)
    jobs.remove_schedule("corrupt")
    webhook.wait("broken", "resolved")


def test_a_server_that_comes_back_empty_is_told_once(jobs, watch, webhook, redis, past):
    jobs.upsert_schedule("a", cron="@yearly")
    watch(), watch()
    wait_for(lambda: redis.zcard("jobs:alive") == 2)
    redis.flushall()
    assert "No ticker has put schedules back" in webhook.wait("emptied")["message"]
    jobs.dismiss(kind="emptied")
    webhook.wait("emptied", "resolved")
    flush(past, webhook)
    assert len(webhook.alerts("emptied")) == 2


@pytest.mark.parametrize(("count", "counts"), [(10, [1] * 10), (11, [11]), (600, [600])])
def test_more_than_ten_of_a_kind_become_one_alert(watch, webhook, past, count, counts):
    past.jobs.upsert_schedules(Schedule(f"s{n}", at=past.now, attempts=1) for n in range(count))
    past.tick()
    past.work("failed")
    watch()
    wait_for(lambda: sum(each["count"] for each in webhook.alerts("failed")) == count)
    assert [each["count"] for each in webhook.alerts("failed")] == counts


def test_a_route_that_is_down_holds_up_no_other(watch, webhook, past):
    watch("--command", "exit 1")
    flush(past, webhook)
    flush(past, webhook)
    assert len(webhook.alerts("failed")) == 2


def test_a_command_gets_the_alert_as_data(watch, past, tmp_path):
    watch("--command", 'cat > alert.json; printf %s "$JOBS_ALERT_SCHEDULE" > name')
    name = "$(touch pwned); `touch pwned`"
    past.jobs.enqueue(name, attempts=1)
    past.work("failed")
    wait_for(lambda: (tmp_path / "name").exists() and (tmp_path / "name").read_text() == name)
    assert json.loads((tmp_path / "alert.json").read_text())["kind"] == "failed"
    assert not (tmp_path / "pwned").exists()


def test_ping_is_called_each_round(spawn, webhook):
    spawn("watch", "--interval", "100ms", "--ping", f"{webhook.url}/alive")
    wait_for(lambda: webhook.paths()[:3] == ["/alive"] * 3)


def test_routes_can_be_tried_with_no_redis_and_no_secret_shown(cli, webhook, server):
    server.stop()
    address = webhook.url.removeprefix("http://")
    result = cli(
        "watch",
        "--test",
        "--notify",
        f"http://me:hunter2@{address}/t0ken",
        "--notify",
        f"json://{address}/t0ken",
    )
    assert result.returncode == 0, result.stderr
    plain, through_apprise = webhook.alerts()
    assert (plain["kind"], through_apprise["title"]) == ("test", "jobtick test")
    assert webhook.headers[0]["Authorization"] == "Basic bWU6aHVudGVyMg=="

    webhook.refusals = [302]
    refused = cli("watch", "--test", "--notify", f"{webhook.url}/t0ken")
    unknown = cli("watch", "--notify", "pigeon://t0ken")
    assert (refused.returncode, unknown.returncode) == (1, 2)
    shown = "".join(each.stdout + each.stderr for each in (result, refused, unknown))
    assert "answered 302" in shown
    assert "t0ken" not in shown
    assert "hunter2" not in shown


def test_a_watchdog_that_cannot_read_the_alerts_says_so(spawn, webhook, redis):
    redis.set("jobs:alerts", "not a stream")
    watchdog = spawn("watch", "--interval", "100ms", "--notify", webhook.url)
    assert "WRONGTYPE" in watchdog.wait_for_output("delivery-failed")
