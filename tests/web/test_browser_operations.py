"""Runs, failures, workers and the audit in a real Chromium. Whatever users can write here is hostile."""

from datetime import UTC, datetime, timedelta

import pytest

from alerting.outcomes import end, register
from jobtick.testing import run_until
from support.browser import expect
from support.waiting import wait_for_state

pytestmark = pytest.mark.long


def hostile(what):
    """It would make an element if it were not escaped, and widen a page if it could not be broken."""
    return f"""{what}"'><img src=x id=injected>&amp;#?{"w" * 60}"""


@pytest.fixture
def rig(rig):
    """Its clock starts three hours ago."""
    rig.set(datetime.now(UTC) - timedelta(hours=3))
    return rig


@pytest.fixture
def phone(serve, open_page):
    """A narrow page under a path, which says yes to each question. `sound` checks the page that it is on."""
    address = serve("--base-path", "/ops/jobs", env={"JOBS_WEB_TOKEN": "sesame"}).address
    login = {"username": "<img src=x id=injected>", "password": "sesame"}
    page = open_page(address, viewport={"width": 320, "height": 640}, http_credentials=login)
    page.on("dialog", lambda dialog: dialog.accept())

    def sound(*texts):
        for text in texts:
            expect(page.locator("main")).to_contain_text(text)
        page.wait_for_load_state()
        assert page.url.startswith(address)
        assert page.locator("#injected").count() == 0, page.url
        assert page.evaluate("document.documentElement.scrollWidth") == 320, page.url

    page.sound = sound
    page.follow = lambda name, within="body": (
        page.locator(within).get_by_role("link", name=name).first.click()
    )
    page.push = lambda name, within="main": (
        page.locator(within).get_by_role("button", name=name, exact=True).first.click()
    )
    return page


def test_runs_are_filtered_by_hour_state_time_and_tag(rig, phone):
    tag, rows = hostile("tag"), phone.locator("#runs .name")
    register(rig, hostile("id"), tags=[tag])
    register(rig, "other")
    end(rig, "failed", "other")
    end(rig, "succeeded", hostile("id"), after="2h")
    end(rig, "failed", hostile("id"), after="50m")

    phone.follow("Runs")
    expect(rows).to_have_text([hostile("id"), hostile("id"), "other"])
    phone.sound("Failed 2")
    phone.locator(".bar.failed").first.click()
    expect(rows).to_have_text(["other"])
    phone.follow("Clear")
    expect(rows).to_have_count(2)
    phone.get_by_label("Ended since").fill("2h")
    phone.push("Filter")
    expect(rows).to_have_text([hostile("id")])

    phone.follow("Overview")
    phone.follow(tag)
    phone.sound(f"Only those with the tag {tag}")
    expect(phone.locator(".schedules .name")).to_have_text([hostile("id")])
    phone.follow("Their runs")
    expect(phone.get_by_label("Tag")).to_have_value(tag)
    expect(rows).to_have_count(2)
    phone.sound()


def test_a_tasks_failures_are_retried_and_dismissed_one_by_one_and_by_group(rig, jobs, phone):
    for argument in [*(hostile(number).replace("'", "") for number in range(5)), None, None]:
        jobs.enqueue("builtins:float", args=[argument], attempts=1)
    jobs.enqueue("builtins:float", args=[None], key=hostile("key"), attempts=1)
    run_until(jobs, rig.now)

    phone.follow("Tasks")
    phone.sound("builtins:float")
    phone.follow("8")
    expect(phone.locator(".group strong")).to_have_text(["5 runs", "3 runs"])
    phone.sound("could not convert string to float: '…'", hostile("key"))
    phone.follow("All 5 with this error")
    phone.sound("<img src=x id=injected>", "This is one of them")
    phone.push("Dismiss", ".group li")
    expect(phone.locator(".group li")).to_have_count(4)
    phone.push("Retry", ".group li")
    phone.sound("of which 1 being retried", "This is one of them")
    phone.push("Retry these")
    phone.sound("of which 4 being retried", "Failures, by error")
    phone.push("Dismiss these", ".group >> nth=1")
    expect(phone.locator(".group strong")).to_have_text(["4 runs"])
    phone.push("Cancel active runs")
    expect(phone.get_by_text("being retried")).to_have_count(0)
    phone.locator(".group li a").first.click()
    phone.push("Dismiss")
    phone.sound("dismissed")
    phone.follow("builtins:float")
    phone.push("Dismiss all")
    expect(phone.locator("#failures")).to_have_count(0)
    assert [each for each in jobs.check() if each.kind == "failed"] == []


def test_from_a_waiting_run_to_its_lock_its_holder_and_the_workers(jobs, worker, phone):
    lock, rate = hostile("lock"), hostile("rate")
    worker(concurrency=2)
    holder = jobs.enqueue("time:sleep", args=[600], lock=lock, rate="1/h", rate_key=rate)
    wait_for_state(jobs, holder, "running")
    jobs.enqueue("builtins:str", args=[hostile("argument")], lock=lock)
    jobs.enqueue("os:getpid", rate="1/h", rate_key=rate)
    done = jobs.enqueue("builtins:str", args=[hostile("result")], keep_result=True)
    wait_for_state(jobs, done, "succeeded")

    phone.follow("Workers")
    expect(phone.locator("#workers")).to_contain_text("time:sleep")
    phone.sound("2 at a time", lock, rate)
    phone.follow(rate)
    phone.sound("1 per 1 h", "os:getpid")
    phone.follow("Workers")
    phone.follow("jobs", "#queues")
    phone.sound("For a lock 1", "For a rate 1")
    phone.follow("Workers")
    phone.follow(lock)
    phone.sound("1 of 1")
    phone.follow("builtins:str")
    phone.sound(f"Waiting for the lock {lock}, held by time:sleep")
    phone.follow("time:sleep", "#waiting")
    phone.push("Cancel run")
    expect(phone.locator("#outcome")).to_contain_text("Cancelled")
    phone.goto(phone.url.replace(holder.id, done.id))
    expect(phone.locator("#call dd").last).to_have_text(hostile("result"))
    phone.sound()


def test_a_pause_and_a_silence_with_reasons_reach_the_audit(jobs, phone):
    jobs.upsert_schedule("backup", cron="0 0 1 1 *", tags=[hostile("tag")])
    phone.reload()
    phone.follow("backup")
    phone.get_by_text("Pause with an end").click()
    phone.get_by_label("Until").fill("2h")
    phone.get_by_label("Reason").last.press_sequentially("a/b")
    # A refresh that adds to the page must leave what has been typed.
    jobs.silence("backup", "1m")
    phone.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    phone.sound("Silenced until")
    expect(phone.get_by_label("Reason").last).to_have_value("a/b")
    phone.get_by_label("Reason").last.fill(hostile("pause"))
    phone.push("Pause it")
    phone.sound("Paused until", hostile("pause"))
    assert (
        timedelta(minutes=119)
        < jobs.get_schedule("backup").paused_until - datetime.now(UTC)
        <= timedelta(hours=2)
    )

    phone.push("Lift the silence")
    expect(phone.get_by_text("Silenced until", exact=True)).to_have_count(0)
    phone.get_by_text("Silence its alerts").click()
    phone.get_by_label("Reason").first.fill(hostile("silence"))
    phone.push("Silence")
    phone.sound(hostile("silence"))
    assert jobs.get_schedule("backup").silence_reason == hostile("silence")
    phone.push("Resume")
    phone.follow("Its whole audit")
    phone.sound("Audit of backup", "Created")
    phone.follow("Show everything")
    phone.sound("<img src=x id=injected>", hostile("pause"), hostile("silence"))


def test_a_mended_schedule_is_retried_as_it_is_now_and_releases_its_follower(rig, jobs, phone):
    register(rig, "export", task="builtins:float", args=[hostile("old")], keep_result=True)
    jobs.upsert_schedule(hostile("follower"), follows="export", task="os:getpid")
    jobs.trigger("export")
    run_until(jobs, rig.now)
    register(rig, "export", task="builtins:str", args=[hostile("new")], keep_result=True)

    phone.reload()
    phone.follow("See output")
    expect(phone.locator("#changes")).to_contain_text("builtins:float → builtins:str")
    phone.sound()
    phone.push("Retry with the present definition")
    phone.sound("Waiting in the queue jobs, which has no worker")
    rig.set(datetime.now(UTC))
    run_until(jobs, rig.now)
    phone.follow("export")
    phone.follow(hostile("follower"))
    phone.sound("It follows")
    phone.locator("#runs tr", has_text="Succeeded").get_by_role("link").click()
    phone.sound(f"A success of export, with the result {hostile('new')}")
    phone.follow("A success")
    phone.sound("Its schedule has this definition now")
