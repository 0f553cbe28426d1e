"""The service on real PostgreSQL, SeaweedFS and Redis, with two replicas and real workers."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import boto3
import httpx
import psycopg
import pytest
from servers import free_ports, postgres, running, seaweedfs, wait_until

from jobtick import Scheduler
from jobtick.runtime.embedded import EmbeddedServer

HERE = Path(__file__).parent


def python(*args):
    return running([sys.executable, "-m", *args], cwd=HERE)


def worker():
    return python("jobtick", "worker", "--import", "app.tasks", "--concurrency", "1", "--lease", "2s")


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


def start_replicas(stack):
    ports = free_ports(2)
    replicas = [stack.enter_context(python("uvicorn", "app.main:app", "--port", port)) for port in ports]
    clients = [
        stack.enter_context(httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=30)) for port in ports
    ]
    for replica, client in zip(replicas, clients, strict=True):
        wait_until(lambda client=client: client.get("/health").raise_for_status(), replica)
    return clients


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with ExitStack() as stack:
        redis = stack.enter_context(EmbeddedServer(tmp_path_factory.mktemp("redis")))
        env = (
            stack.enter_context(postgres()) | stack.enter_context(seaweedfs()) | {"JOBS_REDIS_URL": redis.url}
        )
        stack.enter_context(patch.dict(os.environ, env))
        stack.enter_context(python("jobtick", "ticker"))
        api, other = start_replicas(stack)
        db = stack.enter_context(psycopg.connect(env["DATABASE_URL"], autocommit=True))
        yield SimpleNamespace(
            api=api, other=other, db=db, redis=redis, jobs=Scheduler(), s3=boto3.Session().client("s3")
        )


@pytest.fixture
def user(service):
    id = service.api.post("/users", json={"name": "test", "tz": "America/Santiago"}).json()["id"]
    yield id
    service.other.delete(f"/users/{id}").raise_for_status()


def succeed(jobs, id):
    run = jobs.trigger(id, force=True)
    with worker():
        assert jobs.wait(run.id, "1m").state == "succeeded"
    return jobs.logs(run.id)


def test_replicas_register_each_schedule_once(service, user):
    with ExitStack() as stack:
        start_replicas(stack)
    digest, orphans, stuck = service.jobs.get_schedules()
    assert (digest.id, digest.cron, digest.tz) == (f"digest:{user}", "0 9 * * 1-5", "America/Santiago")
    assert (orphans.id, f"{orphans.next:%H:%M}") == ("orphan-files", "22:30")
    assert stuck.id == "stuck-notifications"


def test_a_sign_up_while_redis_is_down_gets_its_digest(service):
    service.redis.stop()
    user = service.api.post("/users", json={"name": "test", "tz": "UTC"}).raise_for_status().json()["id"]
    service.redis.start()
    with worker():
        eventually(lambda: service.jobs.get_schedule(f"digest:{user}"))
    service.other.delete(f"/users/{user}").raise_for_status()
    assert service.jobs.get_schedule(f"digest:{user}") is None


def test_a_bad_zone_makes_no_user(service):
    answer = service.api.post("/users", json={"name": "test", "tz": "Asia/Toshkent"})
    assert (answer.status_code, "Asia/Tashkent" in answer.text) == (422, True)
    assert service.db.execute("select count(*) from users").fetchone() == (0,)


def test_the_clean_up_deletes_old_orphans_and_keeps_the_rest(service, user):
    def upload():
        headers = {"Content-Type": "application/octet-stream"}
        return service.api.post("/uploads", content=b"data", headers=headers).json()["id"]

    attached, _orphan, half_deleted = upload(), upload(), upload()
    task = service.api.post(f"/users/{user}/tasks", json={"title": "pay rent"}).json()["id"]
    service.other.put(f"/tasks/{task}/attachments/{attached}").raise_for_status()
    service.db.execute("update uploads set created_at = now() - interval '2 days'")
    fresh = upload()
    service.db.execute("update uploads set doomed = true where id = %s", [half_deleted])
    service.s3.delete_object(Bucket="tasks-api", Key=f"uploads/{half_deleted}")
    assert service.api.put(f"/tasks/{task}/attachments/{half_deleted}").status_code == 404

    for deleted in (2, 0):
        assert succeed(service.jobs, "orphan-files").endswith(f"Deleted {deleted} orphans\n")
        objects = service.s3.list_objects_v2(Bucket="tasks-api", Prefix="uploads/")["Contents"]
        assert {each["Key"] for each in objects} == {f"uploads/{attached}", f"uploads/{fresh}"}
        assert {str(id) for (id,) in service.db.execute("select id from uploads")} == {attached, fresh}


def test_stuck_notifications_are_released(service, user):
    db = service.db
    for age in ("1 hour", "1 minute"):
        db.execute(
            "insert into notifications (user_id, body, state, changed_at) "
            "values (%s, %s, 'sending', now() - %s::interval)",
            [user, age, age],
        )
    succeed(service.jobs, "stuck-notifications")
    assert dict(db.execute("select body, state from notifications").fetchall()) == {
        "1 hour": "pending",
        "1 minute": "sending",
    }


@pytest.mark.parametrize("killed", ["before the commit", "after the commit"])
def test_a_worker_killed_in_the_middle_of_a_digest_leaves_one_digest(service, user, killed):
    def digests():
        return service.db.execute("select count(*) from digests").fetchone()[0]

    def mails():
        return [run for run in service.jobs.runs("send_mail") if run.args[0] == user]

    with worker() as doomed, psycopg.connect(os.environ["DATABASE_URL"]) as blocker:
        blocker.execute("lock table jobtick_outbox in share mode")
        run = service.jobs.trigger(f"digest:{user}")
        waiting = "select from pg_stat_activity where wait_event_type = 'Lock' and query ~ 'jobtick_outbox'"
        eventually(lambda: service.db.execute(waiting).rowcount)
        if killed == "after the commit":
            service.redis.stop()  # so that the worker cannot report its success
            blocker.commit()
            eventually(lambda: digests() == 1)
        doomed.kill()
        doomed.wait()
    service.redis.start()
    with worker():
        eventually(lambda: service.jobs.get_run(run.id).state == "succeeded")
        eventually(lambda: mails() and not service.db.execute("select from jobtick_outbox").rowcount)
    assert len(service.jobs.get_run(run.id).attempts) == 2
    assert ("earlier attempt" in service.jobs.logs(run.id)) == (killed == "after the commit")
    assert (digests(), len(mails())) == (1, 1)


def test_the_lifecycle_rules_are_in_force_and_an_export_falls_under_them(service, user):
    rules = service.s3.get_bucket_lifecycle_configuration(Bucket="tasks-api")["Rules"]
    assert service.api.get("/health").json() == {"refused_lifecycle_rules": {}}
    assert {rule["ID"] for rule in rules} == {"expire-tmp", "abort-unfinished-uploads"}
    service.api.post(f"/users/{user}/tasks", json={"title": "pay rent"})
    url = service.api.post(f"/users/{user}/exports").json()["url"]
    assert ("/tmp/" in url, httpx.get(url).text) == (True, "pay rent")


def test_a_rule_that_the_store_refuses_is_reported(service):
    rule = {
        "ID": "archive",
        "Status": "Enabled",
        "Filter": {"Prefix": "a/"},
        "Transitions": [{"Days": 1, "StorageClass": "GLACIER"}],
    }
    code = f"import json, app.storage; print(json.dumps(app.storage.set_lifecycle_rules([{rule!r}])))"
    assert list(json.loads(subprocess.check_output([sys.executable, "-c", code], cwd=HERE))) == ["archive"]
