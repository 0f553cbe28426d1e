import pytest

from alerting.outcomes import register
from jobtick.runtime.masking import Masker
from support.waiting import wait_for


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("psql postgres://app:pw@db:5432/shop", "psql postgres://app:***@db:5432/shop"),
        ("redis://:p@ss/w#rd@cache/0", "redis://:***@cache/0"),
        ("git clone https://ghtoken@example.com/a.git", "git clone https://***@example.com/a.git"),
        ("curl 'https://example.com/a?sig=x&n=1#y'", "curl 'https://example.com/a?sig=***&n=1#y'"),
        ("(https://example.com/hooks/aB1cD2eF3gH4iJ5kL6).", "(https://example.com/hooks/***)."),
        ("https://hooks.slack.com/services/T0/B0/x", "https://hooks.slack.com/***"),
        (
            "https://example.com:8443/a?sig=x&to=me@example.com",
            "https://example.com:8443/a?sig=***&to=me@example.com",
        ),
        ("tgram://bottoken/chat", "tgram://***"),
        ("cut off at amqp://app:passw", "cut off at amqp://app:***"),
        ("tool --password hunter2 --verbose", "tool --password *** --verbose"),
        ("https://example.com:8443/shipping/reports", "https://example.com:8443/shipping/reports"),
    ],
)
def test_the_secret_part_of_a_url_is_masked(text, shown):
    assert Masker(own=False).text(text) == shown


def test_arguments_are_masked_at_any_depth():
    arguments = {"to": [{"api_key": "x", "url": "ftp://a:b@c"}], "argv": ["--token", "x", "y"], "n": 1}
    masked = {"to": [{"api_key": "***", "url": "ftp://a:***@c"}], "argv": ["--token", "***", "y"], "n": 1}
    assert Masker().value(arguments) == masked


def test_no_page_shows_a_secret_even_after_it_was_replaced(client, jobs, spawn):
    fields = {"cron": "0 0 1 1 *", "attempts": 1, "description": "See https://example.com/?sig=SECRET1"}
    command = 'echo "using $API_TOKEN" at https://me:SECRET2@example.com/; exit 1'
    jobs.upsert_schedule("sync", command=command, env={"API_TOKEN": "SECRET3"}, **fields)
    runs = [jobs.trigger("sync"), jobs.enqueue("builtins:float", args=["ftp://me:SECRET4@host"], attempts=1)]
    spawn("worker", "--concurrency", "1")
    wait_for(lambda: all(jobs.get_run(run.id).state == "failed" for run in runs))
    jobs.upsert_schedule(
        "sync",
        command=command,
        env={"API_TOKEN": "SECRET5"},
        ping_url="https://example.com/SECRET6",
        **fields,
    )

    assert (
        client.get(f"/api/run?id={runs[0].id}").json["output"] == "using *** at https://me:***@example.com/\n"
    )
    assert "ftp://me:***@host" in client.get("/").text
    paths = ["/", "/api/status", "/api/schedules", "/metrics", "/forecast", "/runs", "/api/runs", "/audit"]
    paths += ["/api/audit", "/failures?id=builtins:float", "/api/failures?id=builtins:float"]
    for run in runs:
        paths += (f"{page}?id={run.id}" for page in ("/run", "/api/run"))
        paths += (f"{page}?id={run.schedule_id}" for page in ("/schedule", "/api/schedule", "/api/runs"))
    answers = [*map(client.get, paths), client.post(f"/api/retry?id={runs[1].id}")]
    for answer in (*answers, client.post("/api/pause?id=sync")):
        assert answer.status_code == 200
        assert "SECRET" not in answer.text, answer.request.path


@pytest.mark.parametrize(
    ("details", "masked"),
    [
        ({"output": "denied for x1y2z3w4"}, True),
        ({"traceback": "denied for x1y2z3w4"}, True),
        ({"output": "\x1b[31mstopped in /srv/exports\x1b[0m"}, False),
    ],
)
def test_the_page_of_a_run_says_whether_something_was_masked(client, rig, details, masked):
    register(rig, "sync", command="sync", env={"API_TOKEN": "x1y2z3w4", "SRC": "/srv/exports"})
    run = rig.jobs.trigger("sync")
    rig.take().finish("failed", **details)
    page, report = client.get(f"/run?id={run.id}"), client.get(f"/api/run?id={run.id}")
    assert ("A secret is shown as" in page.text, report.json["masked"]) == (masked, masked)
    assert "x1y2z3w4" not in page.text + report.text + client.get("/").text


def test_what_a_task_reports_is_masked(client, jobs, spawn, tmp_path):
    (tmp_path / "leaky.py").write_text(
        "from jobtick import Skip, current_run, task\n"
        "@task\n"
        "def leak(how):\n"
        "    current_run().report_progress(1, 2, 'trying password: x1y2z3')\n"
        "    if how == 'return':\n"
        "        return {'log': 'sent --api_key x1y2z3'}\n"
        "    raise (Skip if how == 'skip' else ValueError)(str({'token': 'x1y2z3'}))\n"
    )
    runs = [jobs.enqueue("leak", args=[how], attempts=1) for how in ("return", "skip", "fail")]
    spawn("worker", "--concurrency", "1", "--import", "leaky")
    wait_for(lambda: [jobs.get_run(run.id).state for run in runs] == ["succeeded", "skipped", "failed"])
    assert [client.get(f"/api/run?id={run.id}").json["masked"] for run in runs] == [True] * 3
    paths = ["/", "/api/status", "/schedule?id=leak", "/api/runs?id=leak", "/api/runs?since=1h"]
    for path in paths + [f"{page}?id={run.id}" for page in ("/run", "/api/run") for run in runs]:
        answer = client.get(path)
        assert (answer.status_code, "x1y2z3" in answer.text) == (200, False), path


def test_a_run_with_plain_arguments_is_not_said_to_be_masked(client, jobs):
    run = jobs.enqueue("copy", args=[("a", 1.5)], kwargs={"key": "orders/2026.csv"})
    assert client.get(f"/api/run?id={run.id}").json["masked"] is False


def test_the_reason_for_a_pause_is_searched_for_the_secrets_of_env(client, rig):
    register(rig, "sync", command="sync", env={"API_TOKEN": "x1y2z3w4"})
    rig.jobs.pause("sync", reason="x1y2z3w4 has leaked")
    assert client.get("/api/schedule?id=sync").json["schedule"]["pause_reason"] == "*** has leaked"
    assert client.get("/api/audit").json["entries"][0]["reason"] == "*** has leaked"
    assert "x1y2z3w4" not in client.get("/schedule?id=sync").text + client.get("/audit").text
