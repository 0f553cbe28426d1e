import sys

import pytest
from werkzeug.middleware.dispatcher import DispatcherMiddleware
from werkzeug.test import Client
from werkzeug.wrappers import Response

from jobtick.errors import MissingExtraError, ScheduleError
from jobtick.web import create_app
from support.dashboard import dashboard_app, dashboard_client

PATHS = ["/", "/forecast", "/schedule?id=report", "/api/status", "/api/schedules", "/metrics"]
PATHS += ["/runs", "/tasks", "/workers", "/audit", "/line?lock=a", "/api/hours", "/api/limits"]
ACTIONS = ["pause", "resume", "trigger", "cancel", "retry", "retry_failed", "dismiss", "silence"]


@pytest.fixture
def report(jobs):
    jobs.upsert_schedule("report", cron="0 0 1 1 *")


def test_every_page_and_action_needs_the_token(url, jobs, report):
    client = dashboard_app(url, token="sésame==").test_client()
    for path in PATHS:
        for header in ("", "Bearer wrong", "Bearer", "Basic !é", "Basic bWU6", "Digest sésame=="):
            refusal = client.get(path, headers={"Authorization": header})
            assert refusal.status_code == 401
            assert refusal.www_authenticate.type == "basic"
            assert "report" not in refusal.text
        assert client.get(path, auth=("anyone", "sésame==")).status_code == 200
    assert client.post("/api/pause?id=report").status_code == 401
    assert not jobs.get_schedule("report").paused
    assert client.get("/healthz").text == "ok\n"


def test_the_token_comes_from_the_environment_and_opens_any_host(url, monkeypatch):
    monkeypatch.setenv("JOBS_WEB_TOKEN", "a=b")
    client = dashboard_app(url).test_client()
    assert client.get("/").status_code == 401
    headers = {"Authorization": "Bearer a=b", "Host": "jobs.example", "X-Forwarded-For": "192.0.2.1"}
    assert client.get("/", headers=headers).status_code == 200


@pytest.mark.parametrize("token", ["sésame==", "voilà", 'a=b/c, d="e"', "with:colon"])
def test_any_printable_token_works_as_password_and_as_bearer(url, token):
    client = dashboard_app(url, token=token).test_client()
    on_the_wire = token.encode().decode("latin-1")
    assert client.get("/", auth=("me", token)).status_code == 200
    assert client.get("/", headers={"Authorization": f"bearer {on_the_wire}"}).status_code == 200
    assert client.get("/", headers={"Authorization": f"Bearer {on_the_wire},"}).status_code == 401


@pytest.mark.parametrize("token", [None, "", " "])
def test_there_is_no_dashboard_with_neither_a_token_nor_authorize(url, token):
    with pytest.raises(ScheduleError, match=r"needs a token or authorize.*JOBS_WEB_TOKEN"):
        create_app(url, token=token)


def test_the_token_in_the_address_of_the_front_page_signs_a_browser_in(url, jobs, report):
    client, other = (dashboard_app(url, token=each).test_client() for each in ("sesame", "barley"))
    for path in ("/?token=wrong", "/?token=", "/api/status?token=sesame", "/healthz?token=sesame", "/"):
        assert "Set-Cookie" not in client.get(path).headers
    assert client.get("/api/status?token=sesame").status_code == 401

    front = client.get("/?token=sesame")
    cookie = front.headers["Set-Cookie"]
    assert (front.status_code, "sesame" in front.text + cookie) == (200, False)
    assert "HttpOnly" in cookie and "SameSite=Lax" in cookie
    assert client.post("/api/pause?id=report", headers={"Sec-Fetch-Site": "same-site"}).status_code == 403
    assert client.post("/api/pause?id=report").json["paused"]
    other.set_cookie("jobtick", client.get_cookie("jobtick").value)
    assert other.get("/").status_code == 401


def test_with_authorize_alone_an_empty_token_opens_nothing(url):
    client = dashboard_app(url, authorize=lambda environ: False).test_client()
    assert client.get("/?token=", auth=("me", "")).status_code == 403


def test_a_post_from_another_site_changes_nothing(client, jobs, report):
    for headers in (
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Origin": "http://localhost:3000"},
        {"Origin": "https://evil.example"},
        {"Origin": "http://localhost:3000"},
        {"Origin": "null"},
        {"Origin": "http://["},
        {"Referer": "https://evil.example/localhost"},
    ):
        for path in ("/pause?id=report", "/api/pause?id=report"):
            assert client.post(path, headers=headers).status_code == 403, headers
    assert client.get("/pause?id=report").status_code == 405
    assert not jobs.get_schedule("report").paused
    assert client.post("/pause?id=report", headers={"Origin": "http://localhost"}).status_code == 303
    assert jobs.get_schedule("report").paused


def test_a_post_through_a_proxy_that_rewrites_the_host_is_let_in(url, report):
    client = dashboard_app(url, token="secret").test_client()
    for sign in ({"Sec-Fetch-Site": "same-origin"}, {"X-Forwarded-Host": "ops.example"}):
        headers = {"Origin": "https://ops.example", **sign}
        answer = client.post("/pause?id=report", headers=headers, auth=("me", "secret"))
        assert (answer.status_code, answer.location) == (303, "./schedule?id=report")


def test_read_only_removes_the_actions(url, jobs, report):
    client = dashboard_client(url, read_only=True)
    assert 'method="post"' not in client.get("/schedule?id=report").text
    for action in ACTIONS:
        assert client.post(f"/{action}?id=report").status_code == 403
        assert client.post(f"/api/{action}?id=report").status_code == 403
    assert jobs.runs("report") == []


def test_mounted_in_an_application_that_decides_who_gets_in(url, report):
    dashboard = dashboard_app(url, authorize=lambda environ: environ.get("shop.staff", "not a yes"))
    client = Client(DispatcherMiddleware(Response("the shop"), {"/admin/jobs": dashboard}))
    assert client.get("/admin/jobs/").status_code == 403
    assert client.get("/admin/jobs").location == "./jobs/"
    page = client.get("/admin/jobs/", environ_overrides={"shop.staff": True})
    assert 'href="./schedule?id=report"' in page.text
    assert client.get("/admin/jobs/static/dashboard.css").mimetype == "text/css"


def test_a_bad_token_is_refused_without_being_shown(url):
    with pytest.raises(ScheduleError, match="token") as refusal:
        create_app(url, token="two\nlines")
    assert "two" not in str(refusal.value)


def test_without_the_extra_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "flask", None)
    with pytest.raises(MissingExtraError, match=r"\[web\]"):
        create_app()
