import json
import signal
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest


def ask(process, path, method="GET", **headers):
    connection = HTTPConnection(urlsplit(process.address).netloc, timeout=30)
    try:
        connection.request(method, path, headers={name.replace("_", "-"): headers[name] for name in headers})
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


def test_an_open_dashboard_refuses_a_foreign_host_a_proxy_and_a_second_server(serve, cli):
    web = serve(env={"JOBS_WEB_TOKEN": ""})
    assert ask(web, "/")[0] == 200
    assert ask(web, "/", Host="evil.example")[0] == 403
    assert ask(web, "/", X_Forwarded_For="192.0.2.1")[0] == 403
    second = cli("web", "--port", urlsplit(web.address).port)
    assert second.returncode == 1
    (line,) = second.stderr.splitlines()
    assert "already in use" in line


@pytest.mark.parametrize(
    ("arguments", "words"), [(["--host", "0.0.0.0"], "JOBS_WEB_TOKEN"), (["--base-path", "a b"], "/jobs")]
)
def test_unsafe_or_bad_options_exit_with_2(cli, arguments, words):
    done = cli("web", "--port", "0", *arguments, env={"JOBS_WEB_TOKEN": " "})
    assert done.returncode == 2
    assert words in done.stderr


def test_it_starts_while_redis_is_down_and_recovers(server, serve):
    server.stop()
    web = serve(env={"JOBS_REDIS_URL": server.url.replace("unix://", "unix://:hunter2@")})
    status, page = ask(web, "/")
    assert status == 503 and "Redis is unreachable" in page and "hunter2" not in page + web.output
    assert ask(web, "/healthz") == (503, "unavailable\n")

    web = serve()
    server.start()
    assert ask(web, "/healthz") == (200, "ok\n")
