import json
from base64 import b64encode
from functools import partial

import pytest

from alerting.outcomes import end, numbered, register
from jobtick.reports.json_views import audit_json
from jobtick.web import create_app
from support.listening import HandWatchdog, Listener
from web.reading import visible


def test_the_dashboards_user_is_the_actor(url, client, jobs):
    jobs.upsert_schedule("a", every="1h")
    paused = client.post("/api/pause", json={"id": "a", "until": "1h", "reason": "<b>CHG-1</b>"}).json
    assert (paused["paused_until"][-1], paused["pause_reason"]) == ("Z", "<b>CHG-1</b>")
    client.post("/api/silence?id=a&for=1h", environ_base={"REMOTE_USER": "signed-in"})
    page = client.get("/schedule?id=a").text
    assert all(words in page for words in ("Paused until", "&lt;b&gt;CHG-1", "Silenced until"))
    token = "t" * 32
    login = {"Authorization": "Basic " + b64encode(f"typed:{token}".encode()).decode()}
    create_app(url, token=token).test_client().post("/api/resume?id=a", headers=login)
    entries = client.get("/api/audit?id=a&limit=3").json["entries"]
    assert [each["actor"] for each in entries] == ["typed", "signed-in", "dashboard@127.0.0.1"]
    assert [client.post(f"/api/{rest}").status_code for rest in ("silence?id=a", "pause?id=a&until=x")] == [
        400,
        400,
    ]


def test_recent_runs_are_masked_and_workers_are_listed(client, rig, jobs):
    register(rig, "a", "b", kwargs={"password": "x1y2z3"})
    end(rig, "failed", "a", "b")
    answer = client.get("/api/runs?since=2027-01-04&state=failed&limit=1").json
    assert (answer["more"], [run["kwargs"] for run in answer["runs"]]) == (True, [{"password": "***"}])
    run = jobs.trigger("a")
    rig.take(holder="db-1-40-ab12")
    [worker] = client.get("/api/workers").json["workers"]
    assert (worker["host"], worker["pid"], worker["running"][0]["run"]) == ("db-1", 40, run.id)


def test_an_emptied_server_is_not_shown_as_a_new_one(client, rig, redis):
    register(rig, "a")
    watchdog = HandWatchdog(rig, Listener())
    watchdog.round()
    redis.flushall()
    watchdog.round()
    page = client.get("/").text
    assert ("has lost its data" in page, "No schedules yet" in page) == (True, False)
    assert 'action="./dismiss?kind=emptied"' in page
    assert client.post("/dismiss?kind=failed").status_code == 400
    assert client.post("/dismiss?kind=emptied").location == "./problems"
    assert "has lost its data" not in client.get("/").text
    assert client.post("/api/dismiss?kind=emptied").json == {"count": 0}


def test_metrics_have_the_last_duration_and_the_pause(client, rig, jobs):
    register(rig, "a")
    end(rig, "succeeded", "a", after="1500ms")
    jobs.pause("a")
    lines = client.get("/metrics").text.splitlines()
    assert {
        'jobs_schedule_last_duration_seconds{schedule="a"} 1.5',
        'jobs_schedule_paused{schedule="a"} 1.0',
    } <= set(lines)


def test_an_external_schedule_offers_no_run_and_no_retry(client, rig, jobs):
    jobs.upsert_schedule("a", every="1h", external=True, command="false")
    caller = rig.call("a")
    caller.finish("failed")
    schedule, run = client.get("/schedule?id=a").text, client.get(f"/run?id={caller.run.id}").text
    assert ("Pause" in schedule, "Run now" in schedule, "boom" in run, "Retry" in run) == (
        True,
        False,
        True,
        False,
    )
    assert [client.post(f"/api/{action}?id=a").status_code for action in ("trigger", "retry")] == [409, 409]
    assert [client.get(page).status_code for page in ("/", "/forecast", "/metrics")] == [200] * 3


def test_a_tag_filters_each_view_and_a_search(web, rig, jobs):
    register(rig, "db-1", "db-2", "dump", tags=["db", "night"])
    register(rig, "db-other")
    end(rig, "failed", "db-1", "db-other")
    jobs.pause("dump")

    def ids(query):
        return [row["id"] for row in web.get(f"/api/schedules?{query}").json["schedules"]]

    assert [ids(f"tag=db&{rest}") for rest in ("", "state=failing", "q=db-")] == [
        ["db-1", "db-2", "dump"],
        ["db-1"],
        ["db-1", "db-2"],
    ]
    assert "All 3 Failing 1 Active 2 Paused 1 Finished 0" in visible(web, "/?tag=night")
    assert ids("tag=none") == []


def test_the_few_that_fail_in_a_large_tag_are_all_found(web, rig):
    register(rig, *numbered(2100), tags=["users"])
    register(rig, "other")
    end(rig, "failed", "user:7", "user:2099", "other")
    failing = web.get("/api/schedules?tag=users&state=failing").json
    assert ([row["id"] for row in failing["schedules"]], failing["complete"]) == (
        ["user:2099", "user:7"],
        True,
    )
    assert "More than 2,000 match" in visible(web, "/?tag=users")


def test_a_view_is_filtered_exactly_when_both_it_and_the_tag_are_large(web, rig, jobs, monkeypatch):
    monkeypatch.setattr("jobtick.client.listing.MOST_SORTED", 5)
    register(rig, *numbered(10), tags=["users"])
    for id in numbered(10, "site:"):
        jobs.upsert_schedule(id, every="1d", paused=True)
    jobs.pause("user:9")
    paused = web.get("/api/schedules?tag=users&state=paused").json
    assert ([row["id"] for row in paused["schedules"]], paused["complete"]) == (["user:9"], True)


@pytest.mark.parametrize("id", [None, "a"])
def test_pages_of_the_audit_agree_with_the_whole(web, rig, jobs, id):
    for number in range(12):
        for step in (
            partial(register, rig, "a", "ab", description=str(number)),
            partial(jobs.pause, "a", reason="why"),
            partial(jobs.trigger, "ab"),
            partial(jobs.resume, "a"),
        ):
            rig.sleep("1s")
            step()
    found, cursor = [], ""
    while cursor is not None:
        page = web.get("/api/audit", query_string={"id": id, "limit": 5, "cursor": cursor}).json
        found, cursor = found + page["entries"], page["cursor"]
    whole = json.loads(json.dumps([*map(audit_json, jobs.audit(id))]))
    assert len(whole) >= 36
    assert [{**each, "at_least": None} for each in found] == [{**each, "at_least": None} for each in whole]


@pytest.mark.long
def test_the_audit_passes_over_a_very_large_call(web, rig):
    register(rig, "first")
    rig.sleep("1s")
    register(rig, *numbered(20_000))
    large, first = web.get("/api/audit").json["entries"]
    assert (large["at_least"], 5000 < large["count"] < 20_000, first["schedule"]) == (True, True, "first")
