"""Releases with one stored format can replace each other, and run together, in any order.

The `jobs` fixture only reads here: all that is written comes from the release that the test names.
"""

from itertools import pairwise
from pathlib import Path

import pytest

from releases.view import narrowed
from support.waiting import wait_for

JOBS_TOML = Path(__file__).with_name("jobs.toml")
PULSE = "every='200ms', task='job', missed='all', keep_succeeded=1000"


def wait_for_latest(jobs, **states):
    def latest():
        return {id: run.state for id in states for run in jobs.runs(id, limit=1)}

    wait_for(lambda: latest() == states, f"the latest runs to be {states}")


def starts(ledger, id):
    return [entry for entry in ledger.entries() if entry["schedule"] == id]


def attempts(ledger, id):
    return [entry["attempt"] for entry in starts(ledger, id)]


def wait_for_more_pulses(ledger, count=3, id="pulse"):
    wanted = len(starts(ledger, id)) + count
    wait_for(lambda: len(starts(ledger, id)) >= wanted, f"{count} more runs of {id}")


def assert_each_slot_ran_once(ledger, id="pulse"):
    slots = [round(entry["slot"] * 1000) for entry in starts(ledger, id) if entry["attempt"] == 1]
    assert slots == list(range(slots[0], slots[-1] + 1, 200))


def leave_runs_in_every_state(release, jobs, ledger):
    ticker, worker = release.ticker(), release.worker()
    release.cli("sync", JOBS_TOML)
    release.api(
        "now = dict(every='1d', immediately=True, task='job')",
        "jobs.upsert_schedule('report', kwargs={'says': 'Größe 7'}, **now)",
        "jobs.upsert_schedule('broken', kwargs={'says': 'oh no', 'failures': 1}, attempts=1, **now)",
        "jobs.upsert_schedule('holder', kwargs={'hangs_once': True}, lock='db', **now)",
        f"jobs.upsert_schedule('pulse', {PULSE})",
    )
    wait_for_latest(jobs, report="succeeded", broken="failed", holder="running")
    wait_for(lambda: starts(ledger, "holder"), "the run to start")
    wait_for_more_pulses(ledger, 2)
    assert ticker.stop() == 0

    # With no ticker, even a short backoff lasts.
    release.api(
        "later = dict(at='2090-01-01T00:00', task='job')",
        "jobs.upsert_schedule('flaky', kwargs={'failures': 1}, backoff='100ms', **later)",
        "jobs.upsert_schedule('waiter', lock='db', **later)",
        "jobs.trigger('flaky'), jobs.trigger('waiter')",
    )
    wait_for_latest(jobs, flaky="retrying", pulse="succeeded")
    wait_for(lambda: jobs.runs("waiter")[0].reason, "the run to wait for its lock")
    worker.kill()
    release.api("jobs.enqueue('job', kwargs={'says': 'from the queue'})")


def test_what_one_release_stored_opens_whole_and_goes_on_under_the_other(
    pair, released, present, jobs, ledger
):
    writer, heir = pair
    leave_runs_in_every_state(writer, jobs, ledger)

    view = released.view("job")
    assert narrowed(present.view("job"), like=view) == view
    latest = {id: runs[0] for id, runs in view["runs"].items() if runs}
    assert {id: run["state"] for id, run in latest.items()} == {
        "report": "succeeded",
        "pulse": "succeeded",
        "broken": "failed",
        "holder": "running",
        "waiter": "queued",
        "flaky": "retrying",
        "job": "queued",
    }
    assert latest["waiter"]["reason"] == "waiting for its lock"
    assert latest["broken"]["attempts"][0]["error"] == "RuntimeError: failure number 1"
    assert view["output"]["report"] == ["Größe 7\n"]
    assert view["failing"] == ["broken"]
    assert view["schedules"]["backup"]["env"] == {"PGHOST": "db"}
    assert view["schedules"]["parked"]["paused"]

    heir.ticker()
    heir.worker()
    heir.cli("retry", "broken")
    wait_for_latest(jobs, **dict.fromkeys(["broken", "holder", "waiter", "flaky", "job"], "succeeded"))
    wait_for_more_pulses(ledger)
    assert_each_slot_ran_once(ledger)
    assert {id: attempts(ledger, id) for id in ("report", "broken", "flaky", "job")} == {
        "report": [1],
        "broken": [1, 2],
        "flaky": [1, 2],
        "job": [1],
    }
    assert starts(ledger, "job")[0]["says"] == "from the queue"
    holders = [entry["schedule"] for entry in ledger.entries() if entry["schedule"] in ("holder", "waiter")]
    assert holders == ["holder", "waiter", "holder"]
    assert list(jobs.get_schedules(failing=True)) == []


def test_a_ticker_feeds_the_other_releases_worker_and_recovers_its_run(pair, jobs, ledger):
    ticking, working = pair
    ticker, doomed = ticking.ticker(), working.worker()
    ticking.api(
        "now = dict(every='1d', immediately=True, task='job')",
        "jobs.upsert_schedule('flaky', kwargs={'failures': 1}, backoff='100ms', **now)",
        "jobs.upsert_schedule('holder', kwargs={'hangs_once': True}, lock='db', **now)",
    )
    wait_for_latest(jobs, flaky="succeeded")
    wait_for(lambda: starts(ledger, "holder"), "the run to start")
    doomed.kill()

    working.worker()
    working.api(f"jobs.upsert_schedule('pulse', {PULSE})")
    wait_for_latest(jobs, holder="succeeded")
    lost, second = jobs.runs("holder")[0].attempts
    assert "lease" in lost.error
    assert second.error is None
    assert attempts(ledger, "holder") == attempts(ledger, "flaky") == [1, 2]
    wait_for_more_pulses(ledger)
    assert_each_slot_ran_once(ledger)
    assert ticker.returncode is None


@pytest.mark.slow
def test_both_releases_at_once_run_each_slot_once_and_share_a_lock(released, present, jobs, ledger):
    tickers, workers = [released.ticker(), present.ticker()], [released.worker(), present.worker()]
    for process in tickers + workers:
        process.wait_for_output("started")
    released.api(f"for id in 'ab': jobs.upsert_schedule(id, lock='db', {PULSE})")
    present.api(f"for id in 'cd': jobs.upsert_schedule(id, lock='db', {PULSE})")
    wait_for(lambda: all("enqueued" in ticker.output for ticker in tickers), "both tickers to enqueue", 60)
    wait_for(lambda: all("succeeded" in worker.output for worker in workers), "both workers to work", 60)
    for id in "abcd":
        wait_for_more_pulses(ledger, 5, id)
    assert [process.stop() for process in tickers + workers] == [0] * 4

    spans = []
    for id in "abcd":
        assert_each_slot_ran_once(ledger, id)
        assert set(attempts(ledger, id)) == {1}
        spans += [(each.started_at, each.finished_at) for run in jobs.runs(id) for each in run.attempts]
    assert all(end <= start for (_, end), (start, _) in pairwise(sorted(spans)))


@pytest.mark.parametrize(
    "pair", ["released-present", pytest.param("present-released", marks=pytest.mark.slow)], indirect=True
)
def test_what_one_release_exports_syncs_as_unchanged_under_the_other(pair, jobs, tmp_path):
    exporter, syncer = pair
    exporter.cli("sync", JOBS_TOML)
    before = list(jobs.get_schedules())
    (tmp_path / "exported.toml").write_text(exporter.cli("export", "--group", "shop"), encoding="utf-8")
    for file in ("exported.toml", JOBS_TOML):
        assert "5 unchanged" in syncer.cli("sync", file, "--group", "shop", "--prune")
    assert list(jobs.get_schedules()) == before
