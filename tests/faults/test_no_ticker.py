"""With no ticker alive, workers keep time for runs. They make no slots."""

from datetime import UTC, datetime, timedelta

from jobtick.store.runs import attempts
from support.waiting import wait_for, wait_for_state


def test_a_worker_alone_starts_delayed_runs_retries_and_runs_that_wait_for_a_rate(jobs, worker):
    jobs.upsert_schedule("a", at=datetime.now(UTC) + timedelta(milliseconds=200), task="record")
    runs = [
        jobs.enqueue("record", delay="500ms"),
        jobs.enqueue("flaky", args=[1], backoff="200ms"),
        *jobs.enqueue_many(["record"] * 4, rate="1/300ms"),
    ]
    worker()
    assert [jobs.wait(run.id, "20s").state for run in runs] == ["succeeded"] * 6
    assert jobs.runs("a") == []
    assert "no-ticker" in [each.kind for each in jobs.check()]


def test_runs_alone_need_no_ticker_while_a_worker_is_alive(jobs, worker):
    def kinds():
        return [each.kind for each in jobs.check() if each.severity == "problem"]

    jobs.enqueue("record", delay="1h")
    assert kinds() == ["no-ticker"]
    worker()
    wait_for(lambda: kinds() == [])


def test_a_worker_alone_recovers_the_run_of_a_dead_one(jobs, worker):
    run = jobs.enqueue("record")
    jobs._link.run(attempts.exchange(attempts.Holder("elsewhere", 500), (), attempts.Wanted([0], ["jobs"])))
    process = worker()
    assert len(wait_for_state(jobs, run, "succeeded").attempts) == 2
    process.wait_for_output(" lost ")
