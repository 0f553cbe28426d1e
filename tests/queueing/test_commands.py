"""The queue on the command line."""

import json


def test_enqueue_waits_and_shows_the_output_and_the_result(cli, worker):
    worker()
    done = cli("enqueue", "count_on", "--keep-result", "--wait")
    assert (done.returncode, done.stderr.splitlines()[-1]) == (0, "result: 1")
    assert cli("enqueue", "chatty", "--wait").stdout.startswith("on stdout")
    assert cli("enqueue", "hopeless", "--wait", "--keep-failed", 0).returncode == 1
    assert cli("enqueue", "record", "--wait", "--keep-succeeded", 0).returncode == 0
    skipped = cli("enqueue", "asks", "--args", '["skip"]', "--wait")
    assert (skipped.returncode, skipped.stderr.splitlines()[-1].rpartition(": ")[2]) == (0, "already paid")


def test_a_key_is_told_of_replaced_and_cancelled(cli, jobs):
    def enqueue(user, *more):
        return cli(
            "enqueue", "remind", "--kwargs", json.dumps({"user": user}), "--key", "k", "--delay", "3d", *more
        )

    first = json.loads(enqueue(1, "--json").stdout)
    assert (first["state"], first["key"], first["kwargs"]) == ("queued", "k", {"user": 1})
    assert "holds the key" in enqueue(2).stderr
    enqueue(3, "--replace")
    assert "remind(user=3); key k; waiting for its time" in cli("runs", "remind").stdout
    assert cli("cancel", "remind", "--key", "k").stdout == f"cancelled {first['id']}\n"


def test_failures_are_listed_retried_and_dismissed(cli, jobs, rig):
    jobs.upsert_schedule("backup", at="2090-01-01T00:00")
    for user in range(3):
        jobs.enqueue("mail", kwargs={"user": user, "password": "hunter2"}, attempts=1)
    rig.work("failed")
    jobs.enqueue("thumbnail")
    rig.work()

    assert [line.split()[:3] for line in cli("list").stdout.splitlines()[-2:]] == [
        ["mail", "0", "3"],
        ["thumbnail", "0", "0"],
    ]
    assert [each["id"] for each in json.loads(cli("list", "--json").stdout)] == ["backup"]
    [task] = json.loads(cli("list", "--tasks", "--failed", "--json").stdout)
    assert (task["name"], task["failures"], task["totals"]) == ("mail", 3, {"failed": 3})
    listed = cli("runs", "mail", "--state", "failed").stdout
    assert 'mail(user=2, password="***")' in listed
    assert "3 failed runs" in cli("check").stdout

    assert cli("dismiss", jobs.runs("mail")[0].id).stdout.startswith("dismissed 1 failure of")
    assert json.loads(cli("retry", "mail", "--all", "--since", "2020-01-01", "--json").stdout) == {
        "id": "mail",
        "retried": 2,
    }
    assert (
        cli("retry", "mail", "--since", "1h").returncode
        == cli("retry", "mail", "--all", "--wait").returncode
        == 2
    )


def test_a_retry_of_a_mended_schedule_offers_latest(cli, jobs, worker):
    worker()
    jobs.upsert_schedule("a", at="2090-01-01T00:00", command="exit 3", attempts=1)
    jobs.wait(jobs.trigger("a").id, "30s")
    assert "--latest" not in cli("retry", "a", "--wait").stderr
    jobs.upsert_schedule("a", at="2090-01-01T00:00", command="echo mended", attempts=1)
    assert "--latest" in cli("retry", "a", "--wait").stderr
    assert "Exit status 3" in cli("retry", "a", "--original", "--wait").stderr
    mended = cli("retry", "a", "--latest", "--wait")
    assert (mended.returncode, mended.stdout) == (0, "mended\n")
