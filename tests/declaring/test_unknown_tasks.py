"""A worker that lacks a task leaves its runs for one that has it."""

from jobtick import Runner
from jobtick.testing import drain, private_scheduler
from support.kinds import at_both
from support.waiting import wait_for, wait_for_state

NEW = "from jobtick import task\ntask('welcome')(lambda: None)\n"


def problems(jobs):
    return [each.message for each in jobs.check() if each.kind == "unknown-task"]


@at_both
def test_in_a_rolling_deploy_an_old_worker_fails_none_of_a_new_tasks_runs(jobs, worker, tmp_path):
    old = worker()
    runs = jobs.enqueue_many(["welcome"] * 20, attempts=1)
    wait_for(lambda: any("20 runs wait" in each and '"welcome"' in each for each in problems(jobs)))
    assert jobs.get_run(runs[0].id).reason == "waiting for a worker that has its task"
    wait_for_state(jobs, jobs.enqueue("record"), "succeeded")

    (tmp_path / "new.py").write_text(NEW)
    worker("--import", "new")  # with no ticker
    assert [len(wait_for_state(jobs, run, "succeeded").attempts) for run in runs] == [1] * 20
    assert problems(jobs) == []
    assert old.output.count("unknown-task") == 1


def test_a_module_that_arrives_later_is_found_and_a_watchdog_tells_of_the_wait(
    jobs, worker, ticker, spawn, webhook, tmp_path
):
    worker()
    ticker()
    run = jobs.enqueue("arriving:welcome", attempts=1)
    spawn("watch", "--notify", webhook.url, "--interval", "200ms")
    assert "arriving:welcome" in webhook.wait("unknown-task")["message"]
    (tmp_path / "arriving.py").write_text("def welcome(): pass\n")
    assert len(wait_for_state(jobs, run, "succeeded").attempts) == 1
    webhook.wait("unknown-task", "resolved")


def test_it_is_offered_seldom_and_fails_after_15_minutes(jobs, rig):
    run, start, offers = jobs.enqueue("welcome", rate="1/h"), rig.now, 0
    while jobs.get_run(run.id).state == "queued":
        if hand := rig.take():
            offers += 1
            hand.hand_back("unknown")
        else:
            assert problems(jobs)
            rig.tick("5s")
    run = jobs.get_run(run.id)
    assert (run.state, run.reason, len(run.attempts)) == (
        "failed",
        "no worker had its task for 15 minutes",
        1,
    )
    assert (rig.now - start).total_seconds() == 900
    assert offers < 30
    assert problems(jobs) == []


def test_it_holds_no_lock_meanwhile_and_can_be_cancelled(jobs, rig):
    run, other = jobs.enqueue("welcome", lock="db"), jobs.enqueue("other", lock="db")
    rig.take().hand_back("unknown")
    assert rig.take().run.id == other.id
    jobs.cancel(run.id)
    assert problems(jobs) == []


def test_in_a_test_it_fails_at_once(jobs):
    jobs.enqueue("welcome")
    [run] = drain(jobs)
    assert (run.state, len(run.attempts)) == ("failed", 1)
    assert 'Unknown task "welcome"' in run.attempts[0].error


def test_so_it_does_under_a_runner_in_a_test():
    with private_scheduler() as jobs, Runner():
        assert len(wait_for_state(jobs, jobs.enqueue("welcome"), "failed").attempts) == 1
