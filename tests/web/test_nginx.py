"""The dashboard behind a real nginx, which a real browser knows by another name."""

import re
from pathlib import Path

import httpx
import pytest

from jobtick.runtime.embedded import conda_environment
from support.browser import expect
from support.processes import free_port
from support.waiting import wait_for

pytestmark = pytest.mark.slow

PAGE = (Path(__file__).parents[2] / "docs/reference/dashboard.md").read_text()
DOCUMENTED = re.search(r"```nginx\n(.*?)```", PAGE, re.DOTALL)[1]
BARE = "location /jobs/ { proxy_pass http://127.0.0.1:8377/; }"
# `user` is ignored unless it runs as root, when its default names a group that Debian lacks.
SETTINGS = """
user root; daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
http { access_log off; %s server { listen 127.0.0.1:%s; %s } }
"""


@pytest.fixture
def nginx(processes, tmp_path):
    """Answers the address for a browser, which takes any name under `localhost` for this machine."""
    program = conda_environment("nginx") / "sbin/nginx"

    def start(location, web):
        port = free_port()
        folders = " ".join(
            f"{each}_temp_path .;" for each in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        (tmp_path / "nginx.conf").write_text(
            SETTINGS % (folders, port, location.replace("http://127.0.0.1:8377/", web.address))
        )
        processes.start(program, "-p", tmp_path, "-c", tmp_path / "nginx.conf", "-e", "stderr")

        def answers():
            try:
                return httpx.get(f"http://127.0.0.1:{port}/jobs/healthz", trust_env=False).is_success
            except httpx.TransportError:
                return False

        wait_for(answers, "nginx")
        return f"http://ops.localhost:{port}/jobs/"

    return start


def status_of(address):
    return httpx.get(
        address.replace("ops.localhost", "127.0.0.1"), headers={"Host": "ops.localhost"}, trust_env=False
    ).status_code


def test_the_documented_set_up_asks_for_the_token_and_every_link_and_action_works(
    jobs, serve, nginx, open_page
):
    jobs.upsert_schedule("a/b", cron="@yearly")
    address = nginx(DOCUMENTED, serve(env={"JOBS_WEB_TOKEN": "x" * 32}))
    assert status_of(address) == 401
    page = open_page(address, http_credentials={"username": "on-call", "password": "x" * 32})
    page.get_by_role("link", name="a/b").click()
    page.get_by_role("button", name="Pause").click()
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    assert page.url.startswith(address)
    assert (jobs.audit()[0].action, jobs.audit()[0].actor) == ("paused", "on-call")


def test_a_proxy_that_adds_no_header_lets_in_only_whoever_has_the_address_that_signs_in(
    jobs, serve, nginx, open_page
):
    jobs.upsert_schedule("report", cron="@yearly")
    web = serve(env={"JOBS_WEB_TOKEN": None})
    web.address, _, query = web.address.partition("?")
    address = nginx(BARE, web)
    assert status_of(address) == 401
    page = open_page(f"{address}?{query}", http_credentials=None)
    page.get_by_role("link", name="report").click()
    expect(page.get_by_role("button", name="Pause")).to_be_visible()
    assert [cookie["path"] for cookie in page.context.cookies()] == ["/jobs"]
