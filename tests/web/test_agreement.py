"""Seeded fleets with every kind of schedule and wait. Each count is checked against the list that it links to."""

import json
import random
import re
from collections import Counter
from datetime import timedelta
from html import unescape

import pytest
from rq import Queue
from rq.serializers import JSONSerializer

from jobtick.store.runs import attempts
from jobtick.timing.instants import format_time
from support.rig import LEASE, after

MINUTE = timedelta(minutes=1)
# A link whose words are a number, or a label and then a number, or a number and then a label.
COUNT = re.compile(
    r'<a [^>]*href="([^"]+)"[^>]*>(?:[A-Z][a-z ]*\s*)?(?:<span>)?([\d,]+)'
    r"(?: for a \w+| runs?| more| with this error)?(?:</span>)?</a>"
)
ROWS = {
    "": r'<tr data-key=[^>]*>\s*<th scope="row">\s*<a class="name" href="[^"]*">[^<]*</a>\s*\n',
    "line": r"<tr data-key=",
    "runs": r"<tr data-key=",
    "problems": r"<li data-key=",
    "failures": r"<li data-key=",
    "minute": r'<a class="name"',
}


def timing(dice):
    hour, minute = dice.randrange(24), dice.choice([0, 0, 15, 59])
    return dice.choice(
        [
            {"cron": f"{minute} */{dice.choice([3, 5])} * * *", "tz": dice.choice(["UTC", "Asia/Kathmandu"])},
            {
                "cron": f"{minute} {hour} * * *",
                "days_off": ["mon"],
                "on_day_off": dice.choice(["skip", "next"]),
            },
            {"cron": f"{minute} {hour} 5 * *"},
            {"cron": "0 9 * * *"},
            {"every": f"{dice.choice([173, 240])}m"},
            {"at": after(f"{hour * 70 + 11}m")},
            {"calendar": f"*-*-* {hour:02}:{minute:02}"},
            {"rrule": f"DTSTART:20270104T{hour:02}{minute:02}00\nFREQ=HOURLY;INTERVAL=7"},
        ]
    )


def schedules(jobs, dice):
    for number in range(48):
        id, fields = f"s{number}", timing(dice)
        if number % 6 == 0 and "on_day_off" not in fields:
            fields |= {"external": True, "command": "true", "deadline": dice.choice(["5m", "2d"])}
        else:
            fields |= dice.choice([{}, {}, {"jitter": "40m"}, {"limit": 2}])
        jobs.upsert_schedule(id, **fields, overlap="allow", queue=None if "external" in fields else "timed")
        if number % 4 == 1:
            jobs.pause(id, until=dice.choice([None, "3h", "13h", "30h"]))
        if number % 5 == 2 and "external" not in fields:
            other = {"days_off": [], **timing(dice)}
            jobs.override(id, **other, until=dice.choice([None, "2h", "11h"]))
    jobs.upsert_schedule("follower", follows="s1")


@pytest.mark.sampled(1)
@pytest.mark.parametrize("seed", range(6))
def test_the_forecast_is_what_the_ticker_then_does(web, rig, jobs, seed):
    schedules(jobs, random.Random(seed))
    rig.tick("30s")
    forecast, start = web.get("/api/forecast").json, after("0s")
    foreseen = {
        (each["id"], minute)
        for minute, count in enumerate(forecast["minutes"])
        if count
        for each in web.get("/api/minute", query_string={"at": format_time(start + minute * MINUTE)}).json[
            "schedules"
        ]
    }
    assert Counter(minute for _, minute in foreseen) == +Counter(dict(enumerate(forecast["minutes"])))
    assert (forecast["schedules"], forecast["estimated"]) == (len({id for id, _ in foreseen}), False)

    externals, done = [each.id for each in jobs.get_schedules() if each.external], set()
    made = {run.id for run in jobs.runs()}
    # The last millisecond before each foreseen minute and the last in it, and of the day.
    for minute in sorted({*(each + step for _, each in foreseen for step in (-1, 0)), 1439} - {-1}):
        rig.set(start + (minute + 1) * MINUTE - timedelta(milliseconds=1))
        rig.tick()
        for hand in rig.take_many(100, ["timed"]):
            if hand.run.id not in made and hand.run.schedule_id != "follower":
                done.add((hand.run.schedule_id, minute))
            hand.finish()
        for each in map(jobs.get_schedule, externals):
            if (
                each.next
                and each.next <= rig.now
                and hasattr(caller := rig.call(each.id, slot=round(each.next.timestamp() * 1000)), "finish")
            ):
                done.add((each.id, minute))
                caller.finish()
    assert done == foreseen
    assert len(done) > 60


def waits(jobs, rig, dice):
    def some(task, **fields):
        for _ in range(dice.randint(2, 9)):
            jobs.enqueue(task, args=[dice.randrange(1000)], queue=dice.choice(["a", "b"]), **fields)

    some("fails", attempts=1)
    some("fails", attempts=1)
    jobs.upsert_schedule("fails", every="1d", queue="a", attempts=1)
    some("retries")
    rig.tick()
    for hand in rig.take_many(50, ["a", "b"]):
        hand.finish("failed")
    jobs.enqueue("keyed", key="k", queue="a")
    some("locked", lock="db")
    some("rated", rate="1/h")
    some("both", lock="other", rate="1/h")
    rig.take_many(50, ["a", "b"])
    jobs.enqueue("keyed", key="k", queue="a", replace=True)
    for task in ("plain", "held", "more"):
        some(task, priority=dice.choice(["high", "normal", "low"]))
    some("later", delay="1h")
    jobs.pause(task="held")
    jobs.enqueue_many(["bulk"] * 60, queue="a")
    if dice.random() < 0.7:
        jobs.pause(queue="b", until="1h")


def listed(web, address):
    """How many rows a list has, over all its pages."""
    rows = 0
    while address:
        page = web.get(f"/{address}")
        assert page.status_code == 200, address
        kind = re.match(r"\w*", address)[0]
        rows += len(re.findall(ROWS[kind], page.text.partition('id="tasks"')[0]))
        following = re.search(r'rel="next" href="./([^"#]*)', page.text)
        address = following and unescape(following[1])
    return rows


@pytest.mark.sampled(1)
@pytest.mark.parametrize("seed", range(6))
def test_each_count_is_the_length_of_the_list_that_it_links_to(web, rig, jobs, seed):
    dice = random.Random(seed)
    schedules(jobs, dice)
    rig.tick("9h")
    waits(jobs, rig, dice)
    checked = Counter()
    for page in ("", "problems", "workers", "line?queue=a", "line?queue=b", "forecast", "schedule?id=fails"):
        text = web.get(f"/{page}").text
        for found in COUNT.finditer(text):
            address, count = (
                unescape(found[1]).removeprefix("./").partition("#")[0],
                int(found[2].replace(",", "")),
            )
            if address.startswith("schedule?"):  # a task's failures
                groups = web.get("/api/failures" + address.removeprefix("schedule")).json["groups"]
                assert sum(each["count"] for each in groups) == count
                continue
            if found[0].endswith(" more</a>"):  # it comes after the first few
                count += (
                    text[: found.start()]
                    .rpartition("<td" if "at=" in address else "<div>")[2]
                    .count("schedule?id=")
                )
            assert listed(web, address or "?") == count, (page, address)
            checked[re.match(r"\w*", address)[0]] += 1
    assert checked.keys() == ROWS.keys()
    reasons = {each for queue in web.get("/api/status").json["queues"] for each in queue["counts"]}
    assert reasons == {"worker", "lock", "rate", "time", "key", "pause"}


def test_the_command_line_has_the_same_counts_and_lists(web, rig, jobs, cli):
    waits(jobs, rig, random.Random(0))
    page = web.get("/api/line?queue=a").json
    for wait in page["counts"]:
        done = cli("runs", "--queue", "a", "--waits-for", wait, "--json")
        listed_ids = [run["id"] for run in json.loads(done.stdout)]
        assert len(listed_ids) == page["counts"][wait]
        assert f"{wait} {page['counts'][wait]}" in done.stderr
        shown = [run["id"] for run in web.get(f"/api/line?queue=a&for={wait}").json["runs"]]
        assert listed_ids[: len(shown)] == shown
    entries = web.get("/api/audit?action=paused").json["entries"]
    found = json.loads(cli("audit", "--action", "paused", "--json").stdout)
    assert [each | {"at_least": False} for each in found] == entries != []
    assert "Nothing is on record" in cli("audit", "--actor", "nobody at all").stderr
    assert "Did you mean" in cli("audit", "--action", "pause").stderr


@pytest.mark.single_server("RQ's own client needs the plain names of its keys")
def test_running_counts_runs_and_no_plain_rq_job(web, rig, jobs, redis):
    Queue("jobs", connection=redis, serializer=JSONSerializer).enqueue("math.sqrt", 4)
    jobs.enqueue("t")
    wanted = attempts.Wanted([0, 1], ["jobs"])
    assert len(rig.link.run(attempts.exchange(attempts.Holder("h", LEASE, 2), (), wanted)).taken) == 2
    assert web.get("/api/status").json["running"] == listed(web, "runs?state=running") == 1


def test_each_hours_bar_leads_to_its_runs(web, rig, jobs):
    for hour in range(1, 4):
        jobs.enqueue_many(["t"] * 3 * hour, attempts=1)
        for place, hand in enumerate(rig.take_many(9)):
            hand.finish("failed" if place % 3 else "succeeded")
        rig.sleep("1h")
    bars = re.findall(r'<a href="./([^"#]+)#runs" tabindex="-1">\s*<title>(\d+)', web.get("/runs").text)
    assert [(listed(web, unescape(address)), int(count)) for address, count in bars] == [
        (count, count) for count in (1, 2, 3, 2, 4, 6)
    ]
