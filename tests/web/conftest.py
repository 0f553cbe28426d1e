"""Fixtures: the application in this process, the real server, and a real browser."""

import os
import re
import shutil

import pytest

from support.dashboard import TOKEN, dashboard_client


@pytest.fixture
def client(url):
    return dashboard_client(url)


@pytest.fixture
def web(url, rig):
    """As `client`, but on the rig's clock."""
    return dashboard_client(url)


@pytest.fixture
def serve(spawn):
    """Start `jobtick web` on a free port. The process has the dashboard's `address`, and its token is `TOKEN`."""

    def serve(*args, env=None):
        process = spawn("web", "--port", "0", *args, env={"JOBS_WEB_TOKEN": TOKEN, **(env or {})})
        process.address = re.search(r"http://[^\s\"]+", process.wait_for_output("started"))[0]
        return process

    return serve


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session: while Playwright is open, no other test can start an event loop."""
    from playwright.sync_api import expect, sync_playwright

    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        reason = "the browser tests need chromium on PATH"
        pytest.fail(reason) if os.environ.get("CI") == "true" else pytest.skip(reason)
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    # With this feature, Chromium forgets to close a page whose navigation commits just then (its bug 536385539).
    features = ["RenderDocument"]
    # These prepare parts of a window that nobody sees. Like an emulated GPU, they take seconds of processor time.
    features += ["PreloadTopChromeWebUI", "WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "InitialWebUI"]
    lean = ["--disable-gpu", "--disable-software-rasterizer", f"--disable-features={','.join(features)}"]
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*quiet, *lean])


@pytest.fixture
def open_page(browser):
    """Open a page whose `errors` collects what its console shows. Any left at the end fail the test."""
    pages = []

    def open_page(address, **settings):
        page = browser.new_page(**{"http_credentials": {"username": "", "password": TOKEN}, **settings})
        pages.append(page)
        page.errors = []
        page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        page.goto(address)
        return page

    yield open_page
    errors = [error for page in pages for error in page.errors]
    for page in pages:
        page.close()
    assert errors == []
