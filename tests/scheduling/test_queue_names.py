"""A queue's name belongs to one prefix on a server."""

import pytest

from jobtick import Scheduler, StoreError
from support.processes import BIN
from support.rig import Rig

pytestmark = pytest.mark.single_server("in a cluster each prefix has RQ keys of its own")
REFUSAL = r'The queue "mail" .* belongs to the prefix "jobs".*"staging".*another name.*another database'


@pytest.fixture
def staging(url):
    with Scheduler(url, "staging") as staging:
        yield staging


USES = {
    "enqueue": lambda jobs: jobs.enqueue("t", queue="mail"),
    "delay": lambda jobs: jobs.enqueue("t", queue="mail", delay="30d"),
    "upsert": lambda jobs: jobs.upsert_schedule("a", cron="@yearly", queue="mail"),
}


@pytest.mark.parametrize("first", USES)
def test_another_prefix_is_refused_for_as_long_as_the_first_has_a_use_for_it(
    jobs, rig, staging, redis, first
):
    USES[first](jobs)
    for hours in (0, 72):
        rig.tick("1h", times=hours)
        for use in USES.values():
            with pytest.raises(StoreError, match=REFUSAL):
                use(staging)
    assert redis.keys("staging:*") == []


def test_a_schedule_cannot_be_moved_to_anothers_queue(jobs, staging):
    jobs.enqueue("t", queue="mail")
    staging.upsert_schedule("a", cron="@yearly")
    with pytest.raises(StoreError, match=REFUSAL):
        USES["upsert"](staging)
    assert staging.get_schedule("a").queue == "staging"


def test_a_name_is_free_a_day_after_its_last_use(jobs, rig, staging):
    jobs.enqueue("t", queue="mail")
    rig.take(["mail"]).finish()
    rig.tick("1s")
    rig.tick("1h", times=23)
    with pytest.raises(StoreError, match=REFUSAL):
        staging.enqueue("t", queue="mail")
    rig.tick("1h")
    assert staging.enqueue("t", queue="mail").state == "queued"
    with pytest.raises(StoreError, match='belongs to the prefix "staging"'):
        jobs.enqueue("t", queue="mail")


def test_a_worker_claims_its_queues_and_another_prefixs_does_not_start(jobs, worker, cli):
    worker("mail")
    done = cli("worker", "mail", "--prefix", "staging")
    assert done.returncode == 1
    assert 'belongs to the prefix "jobs"' in done.stderr


def test_no_worker_runs_another_prefixs_run_and_its_own_gets_it(jobs, rig, staging):
    run = jobs.enqueue("t", queue="mail")
    assert Rig(staging).take(["mail"]) is None
    rig.tick("6s")
    assert rig.take(["mail"]).run.id == run.id


def test_a_stock_worker_that_has_a_prefix_leaves_the_runs_of_others(
    jobs, url, processes, program_env, tmp_path
):
    run = jobs.enqueue("sample_tasks:record", queue="mail")
    options = ("--url", url, "--serializer", "json", "--burst")
    env = program_env | {"JOBS_PREFIX": "staging"}
    process = processes.start(BIN / "rq", "worker", "mail", *options, env=env, cwd=tmp_path)
    assert "Job OK" in process.wait_for_output("done, quitting")  # RQ can take a minute more to exit
    assert (jobs.get_run(run.id).state, jobs.get_run(run.id).attempts) == ("queued", ())
