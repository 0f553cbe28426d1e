import json
import signal
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from support.browser import expect
from support.dashboard import TOKEN


def ask(process, path, method="GET", token=TOKEN):
    connection = HTTPConnection(urlsplit(process.address).netloc, timeout=30)
    try:
        connection.request(method, path, headers={"Authorization": f"Bearer {token}"} if token else {})
        answer = connection.getresponse()
        return answer.status, answer.read().decode()
    finally:
        connection.close()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_it_logs_actions_and_stops_cleanly(jobs, serve, number):
    jobs.upsert_schedule("report", every="1h")
    web = serve("--log-format", "json")
    assert web.address.startswith("http://127.0.0.1:")
    assert ask(web, "/api/pause?id=report", "POST")[0] == 200
    web.signal(number)
    assert web.wait() == 0
    events = [json.loads(line) for line in web.output.splitlines()]
    assert [event["event"] for event in events] == ["started", "action", "stopped"]
    assert (events[1]["action"], events[1]["id"]) == ("pause", "report")


@pytest.mark.long
def test_with_no_token_it_makes_one_and_logs_an_address_that_signs_in(jobs, serve, open_page):
    jobs.upsert_schedule("report", cron="@yearly")
    web, other = (serve(env={"JOBS_WEB_TOKEN": token}) for token in (None, " "))
    front, _, token = web.address.partition("?token=")
    assert len(token) >= 32 and token not in other.address
    # This is all that a proxy which adds no header would send.
    for method, path in (("GET", "/"), ("GET", "/metrics"), ("POST", "/api/trigger?id=report")):
        assert ask(web, path, method, token=None)[0] == 401
    assert ask(web, "/metrics", token=token)[0] == 200

    page = open_page(web.address, http_credentials=None)
    page.wait_for_url(front)
    # After a visit, Chromium might still fetch one server's icon under the other's policy, and report that.
    page.request.get(other.address)
    assert len(page.context.cookies()) == 2  # its cookie has not replaced the first one's
    page.goto(front)
    page.get_by_role("link", name="report").click()
    page.get_by_role("button", name="Pause").click()
    expect(page.get_by_role("button", name="Resume")).to_be_visible()


def test_a_token_that_was_given_is_not_logged_and_a_second_server_is_refused(serve, cli):
    web = serve()
    assert TOKEN not in web.output
    second = cli("web", "--port", urlsplit(web.address).port)
    assert second.returncode == 1
    (line,) = second.stderr.splitlines()
    assert "already in use" in line


def test_a_bad_base_path_exits_with_2(cli):
    done = cli("web", "--port", "0", "--base-path", "a b")
    assert (done.returncode, "/jobs" in done.stderr) == (2, True)


def test_it_starts_while_redis_is_down_and_recovers(server, serve):
    server.stop()
    web = serve(env={"JOBS_REDIS_URL": server.url.replace("unix://", "unix://:hunter2@")})
    status, page = ask(web, "/")
    assert status == 503 and "Redis is unreachable" in page and "hunter2" not in page + web.output
    assert ask(web, "/healthz") == (503, "unavailable\n")

    web = serve()
    server.start()
    assert ask(web, "/healthz") == (200, "ok\n")
