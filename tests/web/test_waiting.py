"""A run's page, and what waits on what."""

import re

from alerting.outcomes import end, register
from jobtick import task
from support.waiting import wait_for
from web.reading import visible


def wait_of(web, run):
    return web.get(f"/api/run?id={run.id}").json["waits_for"]


def test_a_queued_run_names_its_queue_and_says_when_that_has_no_worker(web, rig, jobs, worker):
    register(rig, "report", queue="reports")
    run = jobs.trigger("report")
    for address in (f"/run?id={run.id}", "/schedule?id=report", "/runs"):
        assert "Waiting in the queue reports, which has no worker." in visible(web, address)
    assert [each["id"] for each in web.get("/api/line?queue=reports").json["runs"]] == [run.id]
    later = jobs.enqueue("t", delay="400d")
    assert "Its queue jobs has no worker" in visible(web, f"/run?id={later.id}")
    worker()
    wait_for(lambda: "no worker" not in visible(web, f"/run?id={later.id}"))


def test_a_run_in_a_locks_line_names_the_holders_and_its_place(web, rig, jobs):
    runs = jobs.enqueue_many(["t"] * 5, lock="db", lock_size=2)
    rig.take_many(3)
    wait = wait_of(web, runs[4])
    assert (wait["kind"], wait["ahead"], wait["limit"]["name"]) == ("lock", 2, "db")
    assert [(each["id"], each["state"]) for each in wait["limit"]["holders"]] == [
        (runs[0].id, "running"),
        (runs[1].id, "running"),
    ]
    [lock] = web.get("/api/limits").json["locks"]
    assert (lock["taken"], lock["size"], lock["waiting"]) == (2, 2, 3)
    pages = [web.get(f"/api/line?lock=db&per_page=2&page={page}").json for page in (1, 2)]
    assert [run["id"] for page in pages for run in page["runs"]] == [run.id for run in runs[2:]]
    assert [page["more"] for page in pages] == [True, False]


def test_a_run_under_a_rate_is_told_when_the_next_may_start(web, rig, jobs):
    runs = jobs.enqueue_many(["t"] * 4, rate="2/h")
    rig.work()
    rig.sleep("20m")
    words = "Waiting for the rate t, 2 per 1 h: next start in 40 min. 1 run will go first."
    assert words in visible(web, f"/run?id={runs[3].id}")
    [rate] = web.get("/api/limits").json["rates"]
    assert (rate["size"], rate["span"], rate["opens"], rate["waiting"]) == (
        2,
        3600,
        "2027-01-04T01:00:00Z",
        2,
    )


def test_among_many_rates_those_with_a_line_come_first(web, rig, jobs):
    for number in [*range(40), 37]:
        jobs.enqueue("t", rate="1/h", rate_key=f"user:{number}")
    rig.work()
    limits = web.get("/api/limits").json
    assert (limits["rates"][0]["name"], len(limits["rates"]), limits["rate_count"]) == ("user:37", 30, 40)


def test_a_secret_in_the_name_of_a_limit_is_in_no_page_or_link(web, rig, jobs):
    name = "https://me:SECRET1@example.com/"
    register(rig, "a", lock=name, rate="1/h", rate_key=name)
    jobs.trigger("a")
    rig.take()
    run = jobs.enqueue("t", rate="1/h", rate_key=name)
    for address in ("/workers", "/api/limits", "/runs", f"/run?id={run.id}", "/schedule?id=a"):
        text = web.get(address).text
        assert ("me:***@" in text, "SECRET" in text) == (True, False), address


def test_a_time_a_backoff_a_key_and_a_turn_are_told_apart(web, rig, jobs):
    register(rig, "turns", overlap="queue")
    first, keyed, flaky = jobs.trigger("turns"), jobs.enqueue("t", key="k"), jobs.enqueue("t", backoff="1h")
    rig.take_many(3)[-1].finish("failed")
    assert wait_of(web, first) is None
    for run, kind, behind in (
        (jobs.trigger("turns"), "turn", first),
        (jobs.enqueue("t", key="k", replace=True), "key", keyed),
    ):
        assert (wait_of(web, run)["kind"], wait_of(web, run)["behind"]["id"]) == (kind, behind.id)
        assert f'href="./run?id={behind.id}"' in web.get(f"/run?id={run.id}").text
    assert "Waiting for its next attempt, in 1 h" in visible(web, f"/run?id={flaky.id}")
    later = jobs.enqueue("t", delay="3d")
    assert "Waiting for its time, in 3 d." in visible(web, f"/run?id={later.id}")
    rig.sleep("4d")
    assert "only a ticker can queue it" in visible(web, f"/run?id={later.id}")


def test_an_external_run_waits_for_its_lock_and_for_no_queue(web, rig, jobs):
    jobs.enqueue("t", lock="db")
    rig.take()
    jobs.upsert_schedule("a", every="1h", external=True, command="true", lock="db")
    wait = wait_of(web, rig.call("a").record)
    assert (wait["kind"], wait["queue"], wait["workers"]) == ("lock", None, None)


def test_a_run_shows_how_its_definition_has_changed_and_can_take_the_present_one(web, rig, jobs):
    register(rig, "backup", command="dump --old", env={"API_TOKEN": "x1y2z3w4"})
    end(rig, "failed", "backup")
    [run] = jobs.runs("backup")
    assert web.get(f"/api/run?id={run.id}").json["changes"] == {}
    assert "present definition" not in visible(web, f"/run?id={run.id}")
    register(rig, "backup", command="dump x1y2z3w4", timeout="1h", env={"API_TOKEN": "x1y2z3w4"})
    report = web.get(f"/api/run?id={run.id}").json
    assert (report["definition"]["command"], report["definition"]["env"]) == (
        "dump --old",
        {"API_TOKEN": "***"},
    )
    assert report["changes"] == {"command": ["dump --old", "dump ***"], "timeout": [None, "1h"]}
    assert "Retry with the original" in visible(web, f"/run?id={run.id}")
    assert web.post("/api/retry", json={"id": run.id}).status_code == 409
    for choice, command in (("original", "dump --old"), ("latest", "dump x1y2z3w4")):
        web.post("/api/retry", json={"id": run.id, choice: True})
        (hand := rig.take()).finish("failed")
        assert hand.schedule.command == command


def test_a_follower_names_the_runs_that_released_it(web, rig, jobs):
    register(rig, "users", "orders", keep_result=True)
    jobs.upsert_schedule("report", follows=["users", "orders"])
    end(rig, "succeeded", "users")
    standing = web.get("/api/schedule?id=report").json
    assert {each["id"]: each["ready"] for each in standing["follows"]} == {"users": True, "orders": False}
    assert [each["id"] for each in web.get("/api/schedule?id=users").json["followers"]] == ["report"]
    jobs.trigger("orders")
    rig.take().finish(value='{"rows": 7, "password": "x1y2z3"}')
    causes = {id: jobs.runs(id)[0].id for id in ("users", "orders")}
    rig.work()
    end(rig, "succeeded", "users")
    assert web.get(f"/api/run?id={jobs.runs('report')[0].id}").json["followed"] == [
        {"id": "orders", "run": causes["orders"], "result": {"rows": 7, "password": "***"}},
        {"id": "users", "run": causes["users"], "result": None},
    ]
    jobs.remove_schedule("orders")
    assert "ordersDoes not exist" in visible(web, "/schedule?id=report")


def test_a_slot_that_a_day_off_moves_shows_its_nominal_time(web, rig, jobs):
    jobs.upsert_schedule("rent", cron="0 9 9 * *", days_off=["sat", "sun"], on_day_off="previous")
    assert "moved from 2027-01-09" in visible(web, "/schedule?id=rent")
    rig.tick("4d9h")
    rig.work()
    assert "moved from a day off, Sat 09 Jan 2027, 09:00" in visible(
        web, f"/run?id={jobs.runs('rent')[0].id}"
    )
    assert "Moved from Sat 09:00" in visible(web, "/schedule?id=rent")


def test_the_pages_tell_of_declared_options_and_of_a_task_that_workers_lack(web, jobs, rig, no_tasks):
    task("charge", attempts=1)(lambda: None)
    jobs.upsert_schedule("charge", cron="@yearly")
    run = jobs.trigger("charge")
    rig.take().hand_back("unknown")
    assert re.search("From its task's @task attempts ?1", visible(web, "/schedule?id=charge"))
    assert "that has its task" in visible(web, f"/run?id={run.id}")
    assert 'that has the task "charge"' in visible(web, "/")
