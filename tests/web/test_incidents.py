"""What the dashboard offers in an incident, and that its pages say what is so."""

import re
from html import unescape

import pytest

from alerting.outcomes import end, register
from jobtick import RetryAfter
from jobtick.model.overrides import OVERRIDABLE
from jobtick.model.schedule import FIELDS
from support.rig import after
from web.reading import visible


def fault(answer, field):
    assert answer.status_code == 400
    return unescape(re.search(rf'id="fault-{field}">(.*?)</p>', answer.text)[1])


def test_the_api_previews_sets_and_clears_an_override(web, rig, jobs):
    jobs.upsert_schedule("a", cron="0 3 * * *", command="true")
    version = web.get("/api/schedule?id=a").json["version"]
    body = {"id": "a", "cron": "0 5 * * *", "attempts": 2, "until": "1d", "version": version}
    preview = web.post("/api/override", json=body | {"dry_run": True}).json
    assert [each["at"][5:16] for each in preview["upcoming"][:2]] == ["01-04T05:00", "01-05T03:00"]
    assert (preview["timing"], jobs.get_schedule("a").override) == ("At 05:00 every day (UTC)", None)
    assert web.post("/api/override", json=body).json["override"]["fields"] == {
        "cron": "0 5 * * *",
        "attempts": 2,
    }
    assert web.post("/api/override", json=body | {"attempts": 3}).status_code == 409
    assert web.post(f"/api/clear_override?id=a&version={version}").status_code == 409
    assert "Its definition says: At 03:00 every day" in visible(web, "/schedule?id=a")
    assert "a overridden At 05:00" in visible(web, "/")
    assert web.post("/api/clear_override?id=a").json["cron"] == "0 3 * * *"


def test_no_request_can_change_what_is_run(web, rig, jobs):
    jobs.upsert_schedule("a", cron="0 3 * * *", command="true")
    before = jobs.get_schedule("a")
    routes = [each.partition("?")[0] for each in web.get("/api/").json["post"]]
    for name in FIELDS.keys() - {*OVERRIDABLE}:
        fields = {"attempts": "2", name: "x", "save": "true"}
        assert web.post("/api/override?id=a", json=fields).status_code == 400
        assert web.post("/override?id=a", data=fields).status_code == 400
    hostile = dict.fromkeys(FIELDS.keys() - {"task", "queue"}, "x")
    for route in routes:
        web.post(f"/api/{route}?id=a", json=hostile)
    jobs.resume("a")
    assert (jobs.get_schedule("a"), jobs.get_schedule("a").override) == (before, None)


def test_a_tag_a_task_and_a_queue_are_paused_and_resumed(web, rig, jobs):
    register(rig, "a", "b", tags=["DB"])
    register(rig, "c")
    jobs.pause("b", reason="separate")
    assert web.post("/api/pause?tag=db&until=1h").json == {"changed": ["a", "b"], "unchanged": []}
    assert (
        "Paused 2 schedules: a, b" in (audit := visible(web, "/audit?action=paused")) and "--tag DB" in audit
    )
    assert web.post("/api/resume?tag=db").json == {"changed": ["a"], "unchanged": ["b"]}
    assert web.post("/api/silence?tag=DB&for=1h").json["changed"] == ["a", "b"]
    for kind in ("task", "queue"):
        assert web.post(f"/api/pause?{kind}=x&until=1h").json["pause"]["kind"] == kind
        assert f"Paused: the {kind} x, until" in visible(web, "/")
        assert "Resume the" in visible(web, "/schedule?id=x" if kind == "task" else "/line?queue=x")
        assert web.post(f"/api/resume?{kind}=x").json["pause"]["name"] == "x"
    assert 'href="./line?queue=x"' in web.get("/audit").text
    assert web.post("/api/pause?id=a&tag=DB").status_code == 400


@pytest.mark.parametrize(
    "typed", ["Mon 04 Jan 2027, 09:00:00", "mon 4 jan 2027, 09:00", "2027-01-04 09:00", "2027-01-04T14:00Z"]
)
def test_a_time_is_read_in_the_zone_that_the_page_shows(web, rig, jobs, typed):
    register(rig, "a")
    web.post("/pause?id=a", data={"until": typed, "zone": "America/New_York"})
    assert jobs.get_schedule("a").paused_until == after("14h")


def test_a_form_comes_back_with_what_was_typed_and_the_fault_beside_its_field(web, rig, jobs):
    register(rig, "a", tags=["db"])
    for address in ("/pause?id=a", "/pause?tag=db", "/pause?queue=q"):
        answer = web.post(address, data={"until": "9am", "reason": "a long story"})
        assert '"9am"' in fault(answer, "until") and 'value="a long story"' in answer.text
    assert "soon" in fault(web.post("/silence?id=a", data={"for": "soon"}), "for")
    answer = web.post("/override?id=a", data={"cron": "61 * * * *", "attempts": "0"})
    assert "0-59" in fault(answer, "cron") and "1-100" in fault(answer, "attempts")
    assert "no comma" in fault(web.get("/?tag=db, mail"), "tag")
    assert jobs.audit()[0].action == "created"


def test_a_filter_of_runs_says_what_is_wrong_with_it(web, rig, jobs):
    register(rig, "backup", tags=["Nightly"])
    end(rig, "failed", "backup")
    assert 'Did you mean "backup"' in fault(web.get("/runs?id=bakup"), "id")
    assert 'Did you mean "Nightly"' in fault(web.get("/runs?tag=nighty"), "tag")
    assert "yesterday" in fault(web.get("/runs?since=yesterday"), "since")
    assert "later than until" in fault(web.get("/runs?since=1h&until=2h"), "since")
    for query in ("id=backup ", "tag=nightly "):
        assert "Failed" in visible(web, f"/runs?{query}").rpartition("Filter")[2]
    assert '<option value="Nightly">' in web.get("/?q=nothing").text
    jobs.remove_schedule("backup")
    assert [run["state"] for run in web.get("/api/runs?id=backup&since=1d").json["runs"]] == ["failed"]
    assert "Nightly" not in web.get("/").text


def test_a_run_that_was_cancelled_just_now_is_listed(web, rig, jobs):
    run = jobs.enqueue("t")
    rig.sleep("1h")
    jobs.cancel(run.id)
    assert [each["id"] for each in web.get("/api/runs?since=5m").json["runs"]] == [run.id]


def test_a_run_is_found_by_its_key_or_an_argument(web, rig, jobs):
    ended = [jobs.enqueue("t", kwargs={"order": 1234, "n": n}, keep_for="1d") for n in range(3)]
    jobs.enqueue_many(["t"] * 20)
    rig.work()
    waiting = jobs.enqueue("u", key="1234", delay="1h")
    found = web.get("/api/runs?where=1234&limit=2").json
    rest = web.get(f"/api/runs?where=order=1234&cursor={found['cursor']}").json
    assert sorted(each["id"] for each in found["runs"] + rest["runs"]) == sorted(each.id for each in ended)
    assert [each["id"] for each in found["active"]] == [waiting.id]
    assert "No ended run matches" in visible(web, "/runs?where=order=9")


def test_failures_that_fail_again_are_still_in_their_group(web, rig, jobs):
    runs = jobs.enqueue_many(["t"] * 2, attempts=1)
    rig.work("failed")
    group = web.get("/api/failures?id=t").json["groups"][0]["id"]
    page = web.get(f"/failures?id=t&group={group}").text
    for action in re.findall(r'action="./(retry\?[^"]*)"', page):
        back = web.post("/" + unescape(action)).location
    rig.sleep("1s")
    rig.work("failed")
    assert all(run.id in web.get(back.removeprefix(".")).text for run in runs)


def test_a_task_and_a_schedule_of_one_name_have_their_own_problems(web, rig, jobs):
    enqueued = jobs.enqueue("a", attempts=1)
    rig.work("failed")
    register(rig, "a")
    end(rig, "failed", "a")
    jobs.silence("a", "1h")
    problems = {each["enqueued"]: each for each in web.get("/api/problems?kind=failed").json["problems"]}
    assert problems[True]["run"] == enqueued.id != problems[False]["run"]
    assert "a task silenced" in visible(web, "/problems")


def test_a_one_off_in_the_past_is_dated_by_its_end_and_a_past_minute_says_so(web, rig, jobs):
    jobs.upsert_schedule("a", at="2027-01-03T22:11Z")
    rig.tick()
    rig.work()
    rig.sleep("2m")
    assert "Succeeded2 min ago" in visible(web, "/")
    assert "This minute has passed" in visible(web, "/minute?at=2027-01-04T00:01Z")


def test_with_no_ticker_each_thing_that_is_stuck_says_why(web, rig, jobs):
    register(rig, "a")
    jobs.pause("a", until="1m")
    jobs.override("a", attempts=9, until="1m")
    run = jobs.enqueue("t")
    rig.take()
    assert "Its worker is gone" not in visible(web, f"/run?id={run.id}")
    rig.sleep("5m")
    assert visible(web, "/schedule?id=a").count("only a ticker can end it") == 2
    assert "no ticker has resumed it" in visible(web, "/")
    for page in (f"/run?id={run.id}", "/runs"):
        assert "Its worker is gone" in visible(web, page)


def test_an_attempt_that_asked_to_be_run_again_has_waited(web, rig, jobs):
    run = jobs.enqueue("web.test_incidents:put_off")
    rig.take().perform()
    assert "It waited, at no cost in attempts" in visible(web, f"/run?id={run.id}")
    assert 'class="error"' not in web.get("/runs").text


def put_off():
    raise RetryAfter("1m")


def test_a_busy_worker_leads_to_its_own_runs_with_their_arguments(web, rig, jobs):
    for number in range(12):
        jobs.enqueue("slow", args=[f"order-{number}"])
    rig.take_many(10, holder="busy")
    rig.take_many(2)
    assert "slow 'order-" in visible(web, "/workers").replace('"', "'") and "All 10" in visible(
        web, "/workers"
    )
    assert visible(web, "/runs?state=running&worker=busy").count("order-") == 10


def test_the_audit_is_filtered_by_id_person_and_action(web, rig, jobs, monkeypatch):
    register(rig, "a", "b")
    for actor, id in (("Ada@here", "a"), ("Ada@here", "b"), ("bob", "a")):
        monkeypatch.setenv("JOBS_ACTOR", actor)
        jobs.pause(id)
        jobs.resume(id)

    def found(query):
        return [(each["actor"], each["schedule"]) for each in web.get(f"/api/audit?{query}").json["entries"]]

    assert found("actor=ada&action=paused") == [("Ada@here", "b"), ("Ada@here", "a")]
    assert found("id=a&action=resumed") == [("bob", "a"), ("Ada@here", "a")]
    assert web.get("/api/audit?action=sulked").status_code == 400
