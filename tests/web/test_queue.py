"""Enqueued runs on the pages, in the API and in the metrics."""

from datetime import UTC, datetime, timedelta

import pytest

from jobtick.testing import run_until, set_time
from support.browser import expect
from support.waiting import wait_for_state


@pytest.fixture
def work(jobs):
    set_time(jobs, start := datetime.now(UTC) - timedelta(minutes=1))
    return lambda: run_until(jobs, start)


@pytest.fixture
def roots(jobs, work):
    """Two runs that have failed, and a later one that has succeeded."""
    runs = [jobs.enqueue("math:sqrt", args=[number], attempts=1, keep_result=True) for number in (-1, -2, 9)]
    work()
    return runs


def test_the_api_lists_failures_with_their_arguments_and_acts_on_them(client, roots, work):
    def failures():
        [task] = client.get("/api/tasks").json["tasks"]
        return task["name"], task["failures"], task["active"]

    assert failures() == ("math:sqrt", 2, 0)
    failed = client.get("/api/runs?id=math:sqrt&state=failed").json["runs"]
    assert [run["args"] for run in failed] == [[-2], [-1]]
    assert client.get(f"/api/run?id={roots[2].id}").json["result"] == 3
    assert "2 failed runs" in [each["message"] for each in client.get("/api/status").json["problems"]][-1]

    assert client.post(f"/api/dismiss?id={roots[0].id}").json == {"count": 1}
    assert client.post("/api/retry_failed?id=math:sqrt").json == {"count": 1}
    assert failures() == ("math:sqrt", 1, 1)
    work()
    assert client.post("/api/dismiss?id=math:sqrt").json == {"count": 1}
    assert failures() == ("math:sqrt", 0, 0)


def test_a_wrong_state_or_name_is_a_clear_error(client, roots):
    answer = client.get("/api/runs?id=math:sqrt&state=faild")
    assert (answer.status_code, "faild" in answer.json["error"]) == (400, True)
    for action in ("dismiss", "retry_failed"):
        assert client.post(f"/api/{action}?id=nothing").status_code == 404


def test_runs_that_wait_outside_the_queue_are_counted(client, jobs, rig):
    jobs.enqueue_many(["os:getpid"] * 5, lock="tenant", lock_size=2)
    jobs.enqueue_many(["os:getppid"] * 3, rate="1/h")
    jobs.enqueue("os:getpid", delay="3d")
    rig.take_many(9)
    jobs.enqueue_many(["os:getuid"] * 3)
    [queue] = client.get("/api/status").json["queues"]
    assert (queue["depth"], queue["waiting"]) == (3, {"lock": 3, "rate": 2, "time": 1})
    assert "3 for a lock" in client.get("/").text
    assert 'jobs_queue_waiting{queue="jobs",reason="rate"} 2.0' in client.get("/metrics").text


def test_a_task_has_series_of_its_own(client, jobs, roots):
    jobs.enqueue("math:sqrt", args=[4], delay="1h")
    lines = set(client.get("/metrics").text.splitlines())
    assert lines >= {
        'jobs_task_failures{task="math:sqrt"} 2.0',
        'jobs_task_active_runs{task="math:sqrt"} 1.0',
        'jobs_task_successes_total{task="math:sqrt"} 1.0',
        "jobs_failing 1.0",
    }


def test_task_labels_stop_at_the_cap_and_keep_the_failing(client, jobs, roots):
    jobs.enqueue_many((f"a{number}" for number in range(1100)), delay="1h")
    lines = client.get("/metrics").text.splitlines()
    assert sum(line.startswith("jobs_task_failures{") for line in lines) == 1000
    assert {'jobs_task_failures{task="math:sqrt"} 2.0', "jobs_tasks_unlabelled 101.0"} <= set(lines)


def test_arguments_keys_and_results_are_masked_and_stay_text(client, jobs, work):
    given = {"password": "SECRET1", "link": "https://me:SECRET2@example.com/", "note": "<script>"}
    run = jobs.enqueue("builtins:dict", kwargs=given, key="ftp://me:SECRET3@host", keep_result=True)
    work()
    for path in (
        f"run?id={run.id}",
        "schedule?id=builtins:dict",
        f"api/run?id={run.id}",
        "api/runs?id=builtins:dict",
    ):
        text = client.get(f"/{path}").text
        assert "me:***@example.com" in text and "SECRET" not in text, path
        assert path.startswith("api") or "<script>" not in text


@pytest.mark.long
def test_from_the_overview_to_a_tasks_failures_and_retrying_them_all(jobs, spawn, serve, open_page, tmp_path):
    spawn("ticker")
    spawn("worker", "--concurrency", "1")
    files = [tmp_path / name for name in ("one", "two" * 80)]
    for file in files:
        wait_for_state(jobs, jobs.enqueue("os:unlink", args=[str(file)], attempts=1), "failed")

    page = open_page(serve().address, viewport={"width": 360, "height": 700})
    page.locator("#tasks").get_by_role("link", name="2", exact=True).click()
    expect(page.locator("td.why code").last).to_contain_text(str(files[0]))
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    for file in files:
        file.touch()
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Retry all failed").click()
    page.get_by_role("link", name="Overview").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("All is well")
