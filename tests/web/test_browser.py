"""The real program in a real Chromium."""

import os
import signal
from datetime import UTC, datetime, timedelta

import pytest

from jobtick import Schedule
from jobtick.testing import run_until, set_time
from support.browser import expect
from support.waiting import wait_for

pytestmark = pytest.mark.long

YEARLY = "0 0 1 1 *"


def test_following_a_failure_to_its_output_and_retrying_it(jobs, spawn, serve, open_page, tmp_path):
    command = "test -e mended || { echo 'disk <b>full</b>'; exit 3; }; echo all done"
    jobs.upsert_schedule("backup", cron=YEARLY, command=command, cwd=str(tmp_path), attempts=1)
    spawn("ticker")
    spawn("worker", "--concurrency", "1")
    address = serve().address
    run = jobs.trigger("backup")
    wait_for(lambda: jobs.get_run(run.id).state == "failed")

    page = open_page(address)
    page.get_by_role("link", name="See output").click()
    expect(page.locator("#output")).to_contain_text("disk <b>full</b>")
    expect(page.get_by_text("Exit status 3.")).to_be_visible()

    (tmp_path / "mended").touch()
    page.get_by_role("button", name="Retry").click()
    expect(page.locator("#outcome")).to_contain_text("Succeeded")
    expect(page.locator("#output")).to_contain_text("all done")
    page.get_by_role("link", name="Attempt 1").click()
    expect(page.locator("#output")).to_contain_text("disk <b>full</b>")

    page.get_by_role("link", name="Overview").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("All is well")


def test_pausing_and_resuming_by_keyboard_with_a_token_under_a_path(jobs, serve, open_page):
    id = "reports/../<b>Şubat</b> 100%?#"
    jobs.upsert_schedule(id, cron=YEARLY, task="report")
    jobs.upsert_schedule("other", cron=YEARLY)
    address = serve("--base-path", "/ops/jobs", env={"JOBS_WEB_TOKEN": "open sesame"}).address
    page = open_page(address.rstrip("/"), http_credentials={"username": "me", "password": "open sesame"})

    page.keyboard.press("/")
    page.keyboard.type("REPORTS/")
    page.keyboard.press("Enter")
    expect(page.locator(".schedules .name")).to_have_text([id])
    page.get_by_role("link", name=id).press("Enter")

    page.get_by_role("button", name="Pause").press("Enter")
    expect(page.get_by_text("It has none while it is paused.")).to_be_visible()
    assert jobs.get_schedule(id).paused
    page.get_by_role("button", name="Resume").press("Enter")
    expect(page.get_by_role("button", name="Pause")).to_be_visible()
    assert not jobs.get_schedule(id).paused
    assert page.url.startswith(address)


def test_output_arrives_while_the_run_goes_on_until_it_is_cancelled(jobs, spawn, serve, open_page, tmp_path):
    command = "echo first; until test -e go; do sleep 0.05; done; echo second; sleep 600"
    jobs.upsert_schedule("slow", cron=YEARLY, command=command, cwd=str(tmp_path))
    spawn("worker", "--concurrency", "1")
    page = open_page(serve().address + "schedule?id=slow")

    page.get_by_role("button", name="Run now").click()
    expect(page.locator("#output")).to_have_text("first")
    page.locator("#output").focus()
    (tmp_path / "go").touch()
    expect(page.locator("#output")).to_contain_text("second")
    expect(page.locator("#output")).to_be_focused()

    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Cancel run").click()
    expect(page.locator("#outcome")).to_contain_text("Cancelled")


def test_an_open_page_says_that_redis_is_down_and_recovers(jobs, server, serve, open_page):
    jobs.upsert_schedule("report", cron=YEARLY)
    page = open_page(serve().address)
    come_back_to_the_tab = "document.dispatchEvent(new Event('visibilitychange'))"

    server.stop()
    page.evaluate(come_back_to_the_tab)
    expect(page.get_by_role("alert")).to_contain_text("Redis is unreachable")
    expect(page.get_by_role("link", name="report")).to_be_visible()

    server.start()
    jobs.upsert_schedule("newcomer", cron=YEARLY)
    page.evaluate(come_back_to_the_tab)
    expect(page.get_by_role("link", name="newcomer")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_text("")
    page.errors = [error for error in page.errors if "503" not in error]


def test_pages_fit_a_phone_and_show_the_viewers_zone(jobs, serve, open_page):
    now, id = datetime.now(UTC), "x" * 200
    set_time(jobs, now - timedelta(hours=12))
    jobs.upsert_schedule(id, every="1h", task="math:sqrt", args=["y" * 300], attempts=1)
    waiting = jobs.enqueue("z" * 200, queue="q" * 100, delay="1000d", lock="l" * 200)
    jobs.upsert_schedule(
        "far", cron=YEARLY, tz="America/Argentina/ComodRivadavia", queue="q" * 100, tags=["t" * 200]
    )
    jobs.upsert_schedule("launch", at="2100-03-01T09:00", tz="Asia/Tashkent")
    run = run_until(jobs, now)[-1]
    address = serve().address
    page = open_page(address, viewport={"width": 320, "height": 700}, timezone_id="America/Lima")

    paths = [
        "",
        "problems",
        "forecast",
        "runs",
        "tasks",
        "workers",
        "audit",
        f"audit?id={id}",
        f"line?queue={'q' * 100}",
    ]
    paths += (
        f"minute?at={now:%Y-%m-%dT%H:%MZ}",
        f"failures?id={'z' * 200}",
        f"run?id={run.id}",
        f"run?id={waiting.id}",
    )
    for path in (*paths, *(f"schedule?id={each}" for each in (id, "z" * 200, "far", "launch"))):
        assert page.goto(address + path).ok
        assert page.evaluate("document.documentElement.scrollWidth") == 320, path
    expect(page.locator(".slots td")).to_have_text(["Mon 01 Mar 2100, 09:00:00", "Sun 28 Feb 2100, 23:00:00"])


@pytest.mark.parametrize("scripts", [True, False], ids=["with scripts", "without"])
def test_a_double_click_on_pause_leaves_it_paused(jobs, serve, open_page, scripts):
    jobs.upsert_schedule("report", cron=YEARLY)
    page = open_page(serve().address + "schedule?id=report", java_script_enabled=scripts)
    box = page.get_by_role("button", name="Pause").bounding_box()
    place = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.click(*place)
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    page.mouse.click(*place)
    page.get_by_role("link", name="Overview").click()
    assert [entry.action for entry in jobs.audit("report")] == ["paused", "created"]


def test_cancel_asks_before_it_gives_up_a_retry(rig, serve, open_page):
    rig.jobs.upsert_schedule("report", cron=YEARLY)
    run = rig.jobs.trigger("report")
    rig.work("failed")
    page, asked = open_page(serve().address + "schedule?id=report"), []
    page.once("dialog", lambda dialog: (asked.append(dialog.message), dialog.dismiss()))
    page.get_by_role("button", name="Cancel active runs").click()
    assert asked == ["Cancel every run of this schedule that is running or waiting?"]
    assert rig.jobs.get_run(run.id).state == "retrying"
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Cancel active runs").click()
    wait_for(lambda: rig.jobs.get_run(run.id).state == "cancelled")


def test_a_page_can_be_closed_while_the_answer_to_an_action_arrives(jobs, serve, open_page):
    """Any test that ends on an action relies on this."""
    address = serve().address
    for id in "abc":
        jobs.upsert_schedule(id, cron=YEARLY)
        page = open_page(f"{address}schedule?id={id}")
        with page.expect_response(lambda answer: answer.request.redirected_from is not None):
            page.get_by_role("button", name="Pause").click(no_wait_after=True)
        page.close()
        assert jobs.get_schedule(id).paused


def test_on_a_phone_a_filter_and_a_search_stay_at_the_results_and_back_undoes_them(jobs, serve, open_page):
    jobs.upsert_schedules(Schedule(f"job-{n}", cron=YEARLY, queue=f"q{n % 6}") for n in range(30))
    page = open_page(serve().address, viewport={"width": 320, "height": 560})
    page.get_by_role("link", name="Active 30").click()
    expect(page.get_by_role("link", name="job-0")).to_be_in_viewport()
    page.get_by_role("searchbox").fill("job-7")
    page.keyboard.press("Enter")
    expect(page.locator(".schedules .name")).to_have_text(["job-7"])
    expect(page.locator(".schedules .name")).to_be_in_viewport()
    page.go_back()
    expect(page.locator(".schedules .name")).to_have_count(30)
    expect(page.get_by_role("searchbox")).to_have_value("")


def test_a_page_that_refreshes_seldom_soon_learns_of_an_outage_a_hang_and_their_ends(
    jobs, server, serve, open_page
):
    """The page's own clock is moved by hand, and stays short of its next refresh."""
    web = serve()
    page = open_page("about:blank")
    page.clock.install()
    page.goto(web.address + "forecast")
    alert, pids = page.get_by_role("alert"), []
    for begin, end, words in (
        (server.stop, server.start, "Redis is unreachable"),
        (
            lambda: web.signal(signal.SIGSTOP),
            lambda: web.signal(signal.SIGCONT),
            "The dashboard does not answer",
        ),
        (
            lambda: os.kill(pids[-1], signal.SIGSTOP),
            lambda: os.kill(pids[-1], signal.SIGCONT),
            "Redis does not answer",
        ),
    ):
        pids.append(jobs._link.client.info()["process_id"])
        begin()
        page.clock.run_for(5000)
        expect(alert).to_contain_text(words, timeout=15_000)
        end()
        page.clock.run_for(5000)
        expect(alert).to_have_text("", timeout=15_000)
    page.errors = [error for error in page.errors if "503" not in error]


def test_a_time_that_the_clocks_repeat_has_its_offset(jobs, serve, open_page):
    jobs.upsert_schedule("often", cron="*/30 * * * *", tz="America/New_York", start="2100-11-07T00:30")
    page = open_page(serve().address + "schedule?id=often", timezone_id="America/New_York")
    times = [
        [text.partition(", ")[2] for text in page.locator(f".slots td:nth-child({n})").all_inner_texts()]
        for n in (1, 2)
    ]
    repeated = ["01:00:00 -04:00", "01:30:00 -04:00", "01:00:00 -05:00", "01:30:00 -05:00"]
    assert times == [["00:30:00 -04:00", *repeated], ["00:30:00", *repeated]]


def test_a_crowded_minute_and_a_kind_of_problem_can_be_opened(jobs, serve, open_page):
    jobs.upsert_schedules(Schedule(f"job-{n}", cron="0 9 * * *", queue=f"q{n % 7}") for n in range(62))
    page = open_page(serve().address)
    page.get_by_role("link", name="No worker 7").click()
    expect(page.locator(".problems li")).to_have_count(7)
    page.get_by_role("link", name="Next 24 hours").click()
    page.get_by_role("link", name="58 more").click()
    expect(page.locator(".starters .name")).to_have_count(62)
