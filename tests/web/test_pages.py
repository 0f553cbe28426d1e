import re
from datetime import UTC, datetime, timedelta
from html import escape
from html.parser import HTMLParser
from urllib.parse import urljoin

import pytest

from jobtick import Schedule, Scheduler
from jobtick.store.runs.attempts import Outcome
from jobtick.testing import run_until, set_time
from queueing.batches import work_off
from support.dashboard import dashboard_client
from web.reading import visible

YEARLY = "0 0 1 1 *"
FAILS = {"task": "math:sqrt", "args": ["<script>alert(1)</script>"], "attempts": 1}
AWKWARD = ["a/b", "/", "..", " a b ", "<img src=x onerror=alert(1)>", "çay ☕ 日本", "100%25 ?&#+\"'\\", "0"]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.links, self.forms, self.title, self._tag = [], [], "", None
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self._tag, given = tag, dict(attributes)
        assert "onerror" not in given and (tag != "script" or "src" in given)
        if tag == "a" and not given["href"].startswith("#"):
            self.links.append(given["href"])
        if tag == "form" and given.get("method") == "post":
            self.forms.append(given["action"])

    def handle_data(self, data):
        if self._tag == "title" and not self.title:
            self.title = data.removesuffix(" · jobtick")


def crawl(client):
    """Every page that links lead to from the overview."""
    pages, waiting = {}, ["http://localhost/"]
    while waiting:
        if (address := waiting.pop()) not in pages:
            answer = client.get(address)
            assert answer.status_code == 200, address
            pages[address] = Page(answer.text if answer.mimetype == "text/html" else "")
            waiting += (urljoin(address, link).partition("#")[0] for link in pages[address].links)
    return pages


@pytest.fixture
def now(jobs):
    """The present. The scheduler's clock starts three hours before it."""
    now = datetime.now(UTC).replace(microsecond=0)
    set_time(jobs, now - timedelta(hours=3))
    return now


@pytest.mark.long
def test_awkward_ids_work_in_every_link_and_button(client, jobs, now):
    jobs.upsert_schedules(Schedule(id, every="2h", description="<script>", **FAILS) for id in AWKWARD)
    run_until(jobs, now)
    pages = crawl(client)
    assert {page.title for page in pages.values()} >= {*AWKWARD, *(f"Failed: {id}" for id in AWKWARD)}
    for address, page in pages.items():
        if page.title in AWKWARD:
            pause, *_ = page.forms
            landing = urljoin(address, client.post(urljoin(address, pause)).location)
            assert landing == address
            assert jobs.get_schedule(page.title).paused


def test_an_enqueued_task_has_pages_though_it_has_no_schedule(client, jobs, now):
    run = jobs.enqueue("math:sqrt", args=[-1], attempts=1)
    run_until(jobs, now)
    assert {"math:sqrt", "Failed: math:sqrt"} <= {page.title for page in crawl(client).values()}
    (row,) = client.get("/api/schedules?state=failing").json["schedules"]
    assert (row["id"], row["kind"], row["recent"][0]["id"]) == ("math:sqrt", "task", run.id)


def test_the_top_bar_marks_the_page_or_the_section_that_it_belongs_to(client, jobs):
    jobs.upsert_schedule("report", cron=YEARLY)
    marks = {
        "/": ("page", "Overview"),
        "/runs": ("page", "Runs"),
        "/schedule?id=report": ("true", "Overview"),
        f"/run?id={jobs.trigger('report').id}": ("true", "Runs"),
    }
    for address, mark in marks.items():
        bar = client.get(address).text.partition("</header>")[0]
        assert re.findall(r'aria-current="(\w+)">([^<]+)', bar) == [mark]


@pytest.mark.long
def test_read_only_leaves_no_action_on_any_page(url, client, jobs, now):
    jobs.upsert_schedule("report", every="2h", **FAILS)
    jobs.enqueue_many(["math:sqrt"] * 4, attempts=1)
    run_until(jobs, now)
    jobs.upsert_schedule("report", every="3h", **FAILS)
    jobs.upsert_schedule("idle", cron=YEARLY, paused=True)
    jobs.silence("report", "1h")
    jobs.trigger("report")
    jobs.override("idle", attempts=2)
    offered = {form.partition("?")[0] for page in crawl(client).values() for form in page.forms}
    assert len(offered) == 10
    assert [page.forms for page in crawl(dashboard_client(url, read_only=True)).values() if page.forms] == []


def test_problems_put_causes_first_and_lead_to_the_latest_failure(client, jobs, now):
    jobs.upsert_schedule("report", every="1h", keep_failed=2, **FAILS)
    latest = run_until(jobs, now)[-1]
    status = client.get("/api/status").json
    assert [each["kind"] for each in status["problems"]][-2:] == ["no-worker", "failed"]
    assert "It is also overdue: a success was due by" in status["problems"][-1]["message"]
    assert status["problems"][-1]["run"] == latest.id
    assert status["problems"][-1]["error"].startswith("TypeError")
    assert not status["healthy"]
    assert 'a success was due by <time data-at="' in client.get("/").text


def test_missed_and_skipped_slots_are_shown_with_their_reasons(client, jobs, now):
    jobs.upsert_schedule("report", every="10m", task="os:getpid")
    set_time(jobs, now - timedelta(minutes=1))
    run_until(jobs, now - timedelta(minutes=1))
    set_time(jobs, now)
    jobs.upsert_schedule("report", every="1d", task="os:getpid")
    runs = jobs.runs("report")
    assert [run.state for run in runs] == ["skipped", "succeeded", "missed"]

    page = client.get("/schedule?id=report").text
    assert "17 slots" in page and escape(runs[0].reason) in page and escape(runs[2].reason) in page
    (row,) = client.get("/api/schedules").json["schedules"]
    assert [each["id"] for each in row["recent"]] == [run.id for run in runs]
    assert [page.forms for page in crawl(client).values() if page.title == "Missed: report"] == [[]]
    first = client.get("/api/runs?id=report&limit=2").json
    second = client.get(f"/api/runs?id=report&limit=2&cursor={first['cursor']}").json
    assert ([run["state"] for run in second["runs"]], second["more"]) == (["missed"], False)


def test_searching_filtering_and_paging(client, jobs):
    jobs.upsert_schedules(Schedule(f"User:{n:03}", cron=YEARLY, paused=n % 40 == 0) for n in range(120))
    jobs.upsert_schedule("a[*]", cron=YEARLY)

    def ids(query):
        return [row["id"] for row in client.get(f"/api/schedules?{query}").json["schedules"]]

    assert ids("per_page=2") == ["a[*]", "User:000"]
    assert ids("page=3") == ids("page=99") == [f"User:{n:03}" for n in range(99, 120)]
    assert ids("state=paused") == ["User:000", "User:040", "User:080"]
    assert ids("state=paused&q=user:04") == ["User:040"]
    assert len(ids("state=active&q=user:04")) == 9
    assert ids("q=[*") == ["a[*]"]
    assert ids("state=finished") == ids("state=failing&q=user") == []
    assert "./?page=2&state=active&q=user#schedules" in Page(client.get("/?state=active&q=user").text).links


def test_thousands_of_schedules_come_by_next_slot_and_a_broad_search_says_that_it_stopped(client, jobs):
    jobs.upsert_schedules(
        Schedule(f"n{n}", at=datetime(2900 - n % 700, 1, 1, tzinfo=UTC)) for n in range(2100)
    )
    found = client.get("/api/schedules").json
    assert (found["total"], found["pages"], found["order"]) == (2100, 42, "next slot")
    assert found["schedules"][0]["next"] == "2201-01-01T00:00:00Z"
    assert "More than 2,000 match" in client.get("/?q=n").text


def test_a_damaged_schedule_hides_no_other(client, jobs, redis):
    jobs.upsert_schedules([Schedule("damaged", every="1h"), Schedule("sound", every="1h")])
    redis.hset("jobs:definitions", "damaged", '{"env": nonsense')
    assert {"damaged", "sound"} <= {page.title for page in crawl(client).values()}
    assert "cannot be read" in client.get("/schedule?id=damaged").text


def test_actions_through_the_api(client, jobs):
    jobs.upsert_schedule("report", cron=YEARLY)
    assert client.post("/api/pause", json={"id": "report"}).json["paused"] is True
    assert client.post("/api/resume", data={"id": "report"}).json["paused"] is False
    run = client.post("/api/trigger?id=report").json
    assert (run["state"], run["manual"]) == ("queued", True)
    assert client.post(f"/api/retry?id={run['id']}").status_code == 409
    assert client.post("/api/cancel?id=report").json == {"cancelled": [run["id"]]}
    assert client.post(f"/api/retry?id={run['id']}").json["state"] == "queued"
    assert client.post("/api/trigger?id=new", json={"command": "true"}).status_code == 404
    assert [schedule.id for schedule in jobs.get_schedules()] == ["report"]


def test_bad_requests_get_a_clear_error(client, jobs):
    jobs.upsert_schedule("report", cron=YEARLY)
    run = jobs.trigger("report")
    for path, status, words in (
        ("/api/schedules?page=0", 400, "whole number"),
        ("/api/schedules?page=²", 400, "whole number"),
        ("/api/schedules?per_page=" + "9" * 5000, 400, "1 to 200"),
        ("/api/schedules?state=odd", 400, "failing"),
        ("/api/schedule", 400, "No id given"),
        ("/api/schedule?id=a%0Ab", 400, "line breaks"),
        ("/api/schedule?id=reprot", 404, 'Did you mean "report"'),
        ("/api/runs?id=%ff", 404, "No schedule"),
        ("/api/run?id=gone", 404, "left the history"),
        (f"/api/run?id={run.id}&attempt=2", 404, "no attempt 2"),
        ("/api/nothing/here", 404, "Nothing"),
    ):
        answer = client.get(path)
        assert answer.status_code == status, path
        assert words in answer.json["error"]
    assert client.post("/api/pause", json={"id": 7}).status_code == 400
    assert client.post("/api/pause", data="[" * 5000, content_type="application/json").status_code == 400
    assert "<b>" not in client.get("/schedule?id=<b>").text + client.get("/?q=<b>").text
    assert 'href="../../static/' in client.get("/no/such/page").text


def test_every_problem_can_be_reached_and_each_kind_has_a_filter(client, jobs, now):
    jobs.upsert_schedules(Schedule(f"bad:{n}", every="1d", **FAILS) for n in range(55))
    run_until(jobs, now)
    set_time(jobs, now - timedelta(hours=1))
    jobs.upsert_schedules(Schedule(f"quiet:{n}", cron=YEARLY, alert_after="1m") for n in range(620))
    set_time(jobs, now)
    assert "Failed 55 Overdue 620" in visible(client, "/")

    def named(kind):
        found, page = [], {"more": True, "page": 0}
        while page["more"]:
            query = {"kind": kind, "page": page["page"] + 1, "per_page": 200}
            page = client.get("/api/problems", query_string=query).json
            found += (each["schedule"] for each in page["problems"] if each["schedule"])
        return sorted(found)

    assert named("overdue") == sorted(f"quiet:{n}" for n in range(620))
    set_time(jobs, now)
    assert named("") == sorted([*named("overdue"), *(f"bad:{n}" for n in range(55))])
    assert visible(client, "/problems?kind=failed&page=2").count("See output") == 5
    assert client.get("/problems?kind=overdeu").status_code == 400


def test_a_failed_command_shows_the_last_line_that_it_printed(client, rig):
    rig.jobs.upsert_schedule(
        "backup", cron=YEARLY, command="x", attempts=1, env={"DB_PASSWORD": "hunter2hunter2"}
    )
    rig.jobs.trigger("backup")
    rig.take().finish("failed", "starting\n<b>refused</b> hunter2hunter2\n\n", exit_code=1)
    for address in ("/", "/problems", "/schedule?id=backup"):
        assert "boom <b>refused</b> ***" in visible(client, address)


def test_last_success_is_when_it_succeeded_and_jitter_is_not_lateness(client, jobs, now):
    jobs.upsert_schedule("spread", cron="0 * * * *", jitter="50m", task="os:getpid")
    jobs.upsert_schedule("filled", cron=YEARLY, task="os:getpid")
    run_until(jobs, now)
    jobs.backfill("filled", "2020-01-01", "2020-01-01", force=True)
    run_until(jobs, now)
    assert datetime.fromisoformat(client.get("/api/schedule?id=filled").json["succeeded_at"]) == now
    assert re.search(r"Last success(just now|\d+ s\w* ago|now)", visible(client, "/schedule?id=filled"))
    assert {run["lateness"] for run in client.get("/api/runs?id=spread").json["runs"]} == {0}


def test_links_lead_to_the_run_in_the_way_and_to_a_removed_schedules_runs(client, rig):
    rig.jobs.upsert_schedule("slow", every="1m")
    rig.tick()
    hand = rig.take()
    rig.tick("1m")
    skip = rig.jobs.runs("slow")[0]
    for address in ("/schedule?id=slow", f"/run?id={skip.id}"):
        assert f'run <a href="./run?id={hand.run.id}">{hand.run.id}</a> was still' in client.get(address).text
    hand.finish(output="done")
    rig.jobs.remove_schedule("slow")
    links = [each for each in Page(client.get("/schedule?id=slow").text).links if "run?" in each]
    pages = [visible(client, link[1:]) for link in links]
    assert any("Its output was removed with its schedule." in page for page in pages)


def test_a_retry_that_comes_second_leads_back_to_the_run(client, rig):
    run = rig.jobs.enqueue("t", attempts=1)
    rig.work("failed")
    rig.jobs.retry(run.id)
    answer = client.post(f"/retry?id={run.id}")
    assert (answer.status_code, f"./run?id={run.id}" in Page(answer.text).links) == (409, True)


def test_a_suggested_command_names_its_prefix(url):
    client = dashboard_client(url, "fresh")
    assert '"echo hello" --prefix fresh' in visible(client, "/")
    assert "os:getpid --prefix fresh" in visible(client, "/tasks")
    assert "jobtick worker --prefix fresh" in visible(client, "/workers")
    run = Scheduler(url, prefix="fresh").enqueue("t", queue="pdf")
    assert "jobtick worker pdf --prefix fresh" in visible(client, f"/run?id={run.id}")


def test_the_tabs_count_what_a_search_finds(client, rig):
    rig.jobs.upsert_schedules(Schedule(f"db-{n}", cron=YEARLY, paused=n < 2, attempts=1) for n in range(5))
    rig.jobs.upsert_schedule("other", cron=YEARLY, attempts=1)
    for id in ("db-4", "other"):
        rig.jobs.trigger(id)
    rig.work("failed")
    assert "All 5 Failing 1 Active 3 Paused 2 Finished 0" in visible(client, "/?q=db&state=paused")


def test_a_failure_that_has_shed_its_earlier_attempts_keeps_their_numbers(client, rig):
    runs = rig.jobs.enqueue_many(["mail"] * 150, attempts=2, backoff="0s")
    work_off(rig, "failed", "x" * 60_000)
    page = visible(client, f"/run?id={runs[0].id}")
    assert "Attempt 2" in page and "Attempt 1" not in page and "output was dropped" in page


def test_an_attempt_that_was_stopped_is_not_called_failed(client, rig):
    rig.jobs.upsert_schedule("a", cron=YEARLY, command="x", backoff="0s")
    run = rig.jobs.trigger("a")
    rig.take().finish("failed")
    rig.tick()
    hand = rig.take()
    rig.jobs.cancel(run.id)
    hand.abandon(Outcome("interrupted", "Stopped: cancelled."))
    assert re.findall(r'title="(\w+)"[^>]*><svg', client.get(f"/run?id={run.id}").text) == [
        "Failed",
        "Cancelled",
    ]
    run = rig.jobs.trigger("a")
    rig.take().finish(exit_code=0)
    assert "ms. Exit status 0." in visible(client, f"/run?id={run.id}")
