import pytest

from jobtick.runtime.masking import Masker
from support.waiting import wait_for


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("psql postgres://app:pw@db:5432/shop", "psql postgres://app:***@db:5432/shop"),
        ("redis://:p@ss/w#rd@cache/0", "redis://:***@cache/0"),
        ("git clone https://ghtoken@example.com/a.git", "git clone https://***@example.com/a.git"),
        ("curl 'https://example.com/a?sig=x&n=1#y'", "curl 'https://example.com/a?sig=***&n=***#***'"),
        ("https://example.com/a?c2VjcmV0=", "https://example.com/a?***"),
        ("(https://example.com/f/0b9e3c1a-7f52-4d11/x).", "(https://example.com/f/***/x)."),
        ("https://hooks.slack.com/services/T0/B0/x", "https://hooks.slack.com/***"),
        ("https://example.com:8443/a?sig=x&to=me@example.com", "https://***"),
        ("tgram://bottoken/chat", "tgram://***"),
        ("cut off at amqp://app:passw", "cut off at amqp://app:***"),
        ("tool --password hunter2 --verbose", "tool --password *** --verbose"),
        ("https://example.com:8443/shipping/reports", "https://example.com:8443/shipping/reports"),
    ],
)
def test_the_secret_part_of_a_url_is_masked(text, shown):
    assert Masker().text(text) == shown


def test_a_value_of_env_is_masked_unless_it_is_short_and_harmless():
    masker = Masker([{"REGION": "eu-west-1", "DEBUG": "1", "PIN_PASSWORD": "4321", "KIND": "postgres"}])
    assert masker.text("1 try in eu-west-1 with 4321") == "1 try in *** with ***"
    assert "abc" not in masker.text("postgres://db/shop?sig=abc")


def test_arguments_are_masked_at_any_depth():
    arguments = {"to": [{"api_key": "x", "url": "ftp://a:b@c"}], "argv": ["--token", "x", "y"], "n": 1}
    masked = {"to": [{"api_key": "***", "url": "ftp://a:***@c"}], "argv": ["--token", "***", "y"], "n": 1}
    assert Masker().value(arguments) == masked


def test_no_page_shows_a_secret_even_after_it_was_replaced(client, jobs, spawn):
    fields = {"cron": "0 0 1 1 *", "attempts": 1, "description": "See https://example.com/?k=SECRET1"}
    command = 'echo "using $LOGIN" at https://me:SECRET2@example.com/; exit 1'
    jobs.upsert_schedule("sync", command=command, env={"LOGIN": "SECRET3"}, **fields)
    runs = [jobs.trigger("sync"), jobs.enqueue("builtins:float", args=["ftp://me:SECRET4@host"], attempts=1)]
    spawn("worker", "--concurrency", "1")
    wait_for(lambda: all(jobs.get_run(run.id).state == "failed" for run in runs))
    jobs.upsert_schedule(
        "sync", command=command, env={"LOGIN": "SECRET5"}, ping_url="https://example.com/SECRET6", **fields
    )

    assert (
        client.get(f"/api/run?id={runs[0].id}").json["output"] == "using *** at https://me:***@example.com/\n"
    )
    assert "ftp://me:***@host" in client.get("/").text
    paths = ["/", "/api/status", "/api/schedules", "/metrics", "/forecast"]
    for run in runs:
        paths += (f"{page}?id={run.id}" for page in ("/run", "/api/run"))
        paths += (f"{page}?id={run.schedule_id}" for page in ("/schedule", "/api/schedule", "/api/runs"))
    answers = [*map(client.get, paths), client.post(f"/api/retry?id={runs[1].id}")]
    for answer in (*answers, client.post("/api/pause?id=sync")):
        assert answer.status_code == 200
        assert "SECRET" not in answer.text, answer.request.path
