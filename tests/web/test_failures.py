"""A task's failures, grouped by error."""

import pytest

from jobtick.store.runs import attempts
from web.reading import visible


def fail(rig, errors):
    """A failed run of `charge` for each error, with its place as its argument."""
    runs = [rig.jobs.enqueue("charge", args=[place], attempts=1) for place in range(len(errors))]
    while hands := rig.take_many(100):
        reports = [hand.report("failed") for hand in hands]
        reports = [
            report._replace(outcome=report.outcome._replace(error=errors[hand.schedule.args[0]]))
            for hand, report in zip(hands, reports, strict=True)
        ]
        rig.link.run(attempts.exchange(hands[0].holder, reports, attempts.Wanted([], ())))
    return runs


def groups(web, **query):
    return web.get("/api/failures", query_string={"id": "charge", **query}).json["groups"]


@pytest.mark.parametrize(
    ("first", "second", "together"),
    [
        ("LookupError: no order 17.", "LookupError: no order 404.", "LookupError: no order …."),
        (
            "OSError: [Errno 2] No such file: '/a/x.csv'",
            "OSError: [Errno 2] No such file: '/b'",
            "OSError: [Errno 2] No such file: '…'",
        ),
        ("Refused: ann@example.com", "Refused: bo@example.org", "Refused: …"),
        (
            "Gone: abcdefab-0000-4000-8000-00000000000a",
            "Gone: 12345678-aaaa-4bbb-8ccc-ddddeeeeffff",
            "Gone: …",
        ),
        ("No customer cus_N4f2", "No customer cus_9xQ", "No customer cus_…"),
        ("denied: password=x1y2z3", "denied: password=q7w8e9", "denied: password=***"),
        ("KeyError: 'email'", "KeyError: 'name'", None),
        ("the API answered 429", "the API answered 502", None),
        ("HTTPError: 404 Client Error", "HTTPError: 401 Client Error", None),
        ("ValueError: 1", "TypeError: 1", None),
    ],
)
def test_errors_that_differ_only_in_particulars_are_one_group(web, rig, first, second, together):
    fail(rig, [first, second])
    assert {group["error"] for group in groups(web)} == ({together} if together else {first, second})


def test_a_group_is_retried_or_dismissed_without_the_others_or_later_failures(web, rig, jobs):
    runs = fail(rig, ["declined 1", "timeout", "declined 2", "declined 3", "timeout", "declined 4"])
    seen = web.get("/api/failures?id=charge").json
    declined, timeout = seen["groups"]
    assert (declined["count"], [run["args"] for run in declined["runs"]]) == (4, [[5], [3], [2]])
    assert [run["args"] for run in groups(web, group=declined["id"], page=2, per_page=3)[0]["runs"]] == [[0]]
    rig.sleep("1s")
    [later] = fail(rig, ["declined 5"])

    def act(action, group):
        given = {"id": "charge", "group": group["id"], "failed_by": seen["failed_by"]}
        return web.post(f"/api/{action}", json=given).json["count"]

    assert (act("retry_failed", declined), act("retry_failed", declined)) == (4, 0)
    assert [run.id for run in jobs.runs("charge", state="failed")] == [later.id, runs[4].id, runs[1].id]
    assert [(group["count"], group["retrying"]) for group in groups(web)] == [(5, 4), (2, 0)]
    assert (act("dismiss", timeout), [group["count"] for group in groups(web)]) == (2, [5])
    assert [entry.action for entry in jobs.audit("charge")] == ["dismissed", "retried"]
    assert web.post("/api/dismiss", json={"id": "charge", "group": ""}).status_code == 400


@pytest.mark.long
def test_failures_beyond_the_first_batch_can_be_reached(web, rig):
    fail(rig, ["old"] * 5)
    rig.sleep("1s")
    fail(rig, ["new"] * 1000)
    assert "The newest 1,000 of 1,005 are grouped here" in visible(web, "/schedule?id=charge")
    assert "has 5 of the 1,005 failures, with 1 kind of error." in visible(web, "/failures?id=charge&batch=2")
    [old] = groups(web, batch=2)
    assert (old["error"], old["count"]) == ("old", 5)
    assert web.post("/api/dismiss", json={"id": "charge", "group": old["id"], "batch": 2}).json == {
        "count": 5
    }


def test_five_failures_among_fifty_are_never_all_well_and_keep_their_file_names(web, rig, jobs):
    error = "FileNotFoundError: [Errno 2] No such file or directory: '/srv/exports/orders-2026-12-25.csv'"
    fail(rig, [error] * 5)
    jobs.enqueue_many(["charge"] * 45)
    rig.work()
    rig.tick()
    for page in (visible(web, "/"), visible(web, "/schedule?id=charge")):
        assert ("All is well" in page, "5 failed runs" in page, error in page) == (False, True, True)


def test_tasks_beyond_the_overviews_fifty_can_be_reached(web, jobs):
    jobs.enqueue_many(f"task{number:03}" for number in range(120))
    assert "./tasks?page=2" in web.get("/").text
    assert [visible(web, f"/tasks?page={page}").count("Queued") for page in (1, 2, 3, 4)] == [50, 50, 20, 0]


def test_a_tasks_last_success_is_when_it_ended(web, rig, jobs):
    jobs.enqueue("charge")
    rig.sleep("5h")
    rig.work()
    rig.sleep("10m")
    assert "Last success10 min ago" in visible(web, "/schedule?id=charge")
