"""Routes by tag, silences, reminders, links, and what an alert carries."""

import pytest

from alerting.outcomes import end, register
from jobtick import NotFoundError
from support.listening import HandWatchdog, Listener
from support.waiting import wait_for


def test_a_tag_takes_its_alerts_from_the_general_route_and_a_recovery_follows_its_alert(rig, ops):
    db, pay = Listener("db"), Listener("pay")
    watchdog = HandWatchdog(rig, ops, db=db, pay=pay)
    register(rig, "backup", tags=["db"])
    register(rig, "billing", tags=["db", "pay"])
    register(rig, "report", tags=["other"])
    end(rig, "failed", "backup", "billing", "report")
    watchdog.round(2)
    assert [[each.schedule for each in route.of()] for route in (ops, db, pay)] == [
        ["report"],
        ["backup", "billing"],
        ["billing"],
    ]
    assert (bool(ops.of("no-ticker")), db.of("no-ticker")) == (True, [])
    register(rig, "backup", tags=["pay"])
    watchdog.round()
    end(rig, "succeeded", "backup")
    watchdog.round()
    assert db.story()[2:] == [("resolved", "backup")]
    assert (pay.story()[1:], ops.story()[1:]) == ([("firing", "backup"), ("resolved", "backup")], [])


def test_a_silence_holds_alerts_back_until_its_end_and_check_still_shows_them(rig, jobs, ops, watchdog):
    register(rig, "broken", "flaky")
    for id in ("broken", "flaky"):
        jobs.silence(id, "2h", reason="moving disks")
    end(rig, "failed", "broken", "flaky")
    watchdog.round()
    end(rig, "succeeded", "flaky")
    watchdog.round()
    assert (ops.story(), [each.schedule for each in jobs.check() if each.kind == "failed"]) == (
        [],
        ["broken"],
    )
    assert jobs.get_schedule("broken").silence_reason == "moving disks"
    rig.sleep("2h")
    watchdog.round(2)
    assert (ops.story(), jobs.get_schedule("broken").silenced_until) == ([("firing", "broken")], None)


def test_what_came_and_went_in_a_silence_is_not_told_by_a_watchdog_that_was_away(rig, jobs, ops, watchdog):
    register(rig, "a")
    jobs.silence("a", "1h")
    end(rig, "failed", "a")
    end(rig, "succeeded", "a")
    rig.sleep("2h")
    watchdog.round()
    assert ops.story() == []


def test_what_had_fired_before_a_silence_is_resolved_in_it_or_else_told_again_after_it(rig, jobs, ops):
    watchdog = HandWatchdog(rig, ops, repeat=600_000)
    jobs.enqueue("task", attempts=1)
    rig.work("failed")
    register(rig, "repaired")
    end(rig, "failed", "repaired")
    watchdog.round()
    for id in ("task", "repaired"):
        jobs.silence(id, "2h")
    rig.sleep("1h")
    end(rig, "succeeded", "repaired")
    watchdog.round()
    assert ops.story()[2:] == [("resolved", "repaired")]
    assert jobs.silence("task", "0s") is None
    HandWatchdog(rig, ops).round(2)
    assert ops.story()[3:] == [("firing", "task")]
    with pytest.raises(NotFoundError, match="repaired"):
        jobs.silence("repairde", "1h")


def test_a_reminder_has_the_same_incident_and_the_present_count(rig, jobs, ops):
    watchdog = HandWatchdog(rig, ops, repeat=4 * 3_600_000)
    for wait in ("0s", "3h", "1h", "3h"):
        jobs.enqueue("mail", attempts=1)
        rig.work("failed")
        rig.sleep(wait)
        watchdog.round()
    first, second = ops.of()
    assert (first.reminder, second.reminder, second.incident) == (False, True, first.incident)
    assert second.message.startswith('Still wrong after 4h: "mail" has 3 failed runs.')


def test_alert_failures_waits_for_a_row_and_check_does_not(rig, jobs, ops, watchdog):
    jobs.upsert_schedule("poll", every="1m", attempts=1, alert_failures=4)

    def go(*results):
        for result in results:
            rig.tick("1m")
            rig.work(result)
            watchdog.round()

    go("failed", "failed", "failed", "succeeded", "failed", "failed", "failed")
    assert (ops.of(), ops.of("overdue"), jobs.get_schedule("poll").failing) == ([], [], True)
    go("failed", "failed", "succeeded")
    assert ops.story() == [("firing", "poll"), ("resolved", "poll")]
    assert "failed 4 times in a row" in ops.of()[0].message


def test_alert_failures_does_not_wait_for_runs_that_will_never_come(rig, jobs, ops, watchdog):
    jobs.upsert_schedule("once", at=rig.now, attempts=1, alert_failures=3)
    rig.tick()
    rig.work("failed")
    watchdog.round()
    assert ops.story() == [("firing", "once")]


def test_slow_is_told_while_it_runs_or_else_afterwards_and_stops_nothing(rig, jobs, ops, watchdog):
    register(rig, "a", max_duration="10s")
    jobs.trigger("a")
    hand = rig.take(holder="db-1-40-ab12")
    rig.sleep("10s")
    watchdog.round()
    assert ops.of("slow") == []
    rig.sleep("1ms")
    assert "more than 10s" in next(each.message for each in jobs.check() if each.kind == "slow")
    watchdog.round()
    assert [(each.state, each.run, each.host) for each in ops.of("slow")] == [("firing", hand.run.id, "db-1")]
    assert (hand.renew().stop, hand.finish().ended) == (None, "succeeded")
    watchdog.round()
    end(rig, "succeeded", "a", after="12s")
    end(rig, "succeeded", "a", after="10s")
    watchdog.round()
    assert ops.story("slow") == [("firing", "a"), ("resolved", "a")] * 2
    assert "took 12s" in ops.of("slow")[2].message


def test_fast_stays_until_a_success_takes_long_enough(rig, jobs, ops, watchdog):
    register(rig, "backup", min_duration="5m")
    for result, took in [("skipped", "1s"), ("succeeded", "2s"), ("succeeded", "3s"), ("failed", "6m")]:
        end(rig, result, "backup", after=took)
        watchdog.round()
    assert ops.story("fast") == [("firing", "backup")]
    assert "took 2s, which is less than 5m" in ops.of("fast")[0].message
    assert "fast" in {each.kind for each in jobs.check()}
    end(rig, "succeeded", "backup", after="5m")
    watchdog.round()
    assert ops.story("fast")[1:] == [("resolved", "backup")]


def test_a_secret_that_was_stored_unmasked_is_masked_though_it_has_been_changed(rig, ops, watchdog):
    register(rig, "changed", command="sync", env={"API_TOKEN": "x1y2z3w4"})
    end(rig, "failed", "changed", output="denied for x1y2z3w4\n")
    register(rig, "changed", command="sync", env={"API_TOKEN": "another"})
    watchdog.round()
    assert "denied for ***" in ops.of()[0].message
    assert "x1y2z3w4" not in repr(ops.heard)


def test_real_processes_route_link_and_remind(jobs, cli, spawn, worker, ticker, webhook):
    ticker(), worker("db-host")
    flags = ["--interval", "100ms", "--repeat", "1s", "--link", "https://me:pw@ops.example.com/jobs"]
    spawn(
        "watch",
        *flags,
        "--notify",
        f"{webhook.url}/rest",
        env={"JOBS_ROUTE": f"team=db={webhook.url}/db?a=b"},
    )
    cli(
        "upsert",
        "a b&c",
        "--at",
        "2020-01-01",
        "--command",
        "false",
        "--attempts",
        "1",
        "--tags",
        "team=db,x",
        "--queue",
        "db-host",
    )
    wait_for(lambda: len(webhook.alerts("failed")) >= 2)
    first, second = webhook.alerts("failed")[:2]
    assert {path for path, body in webhook.received if b'"failed"' in body} == {"/db?a=b"}
    assert (first["tags"], first["queue"], first["host"]) == (
        ["team=db", "x"],
        "db-host",
        jobs.workers()[0].host,
    )
    assert first["link"] == "https://ops.example.com/jobs/schedule?id=a%20b%26c"
    assert (second["reminder"], second["incident"]) == (True, first["incident"])
    refused = cli("watch", "--route", "https://example.com/s3cret?a=b")
    assert (refused.returncode, "TAG=URL" in refused.stderr, "s3cret" in refused.stderr) == (2, True, False)
