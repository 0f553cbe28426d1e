from urllib.parse import quote

import pytest

from jobtick import Schedule
from jobtick.client.admin import AdminClient
from jobtick.testing import set_time
from jobtick.web.reports.forecast import forecast, starting_in


@pytest.fixture
def look(jobs, url):
    """The forecast at half a minute past midnight on 1 March 2027."""
    set_time(jobs, "2027-03-01T00:00:30Z")
    with AdminClient(url) as admin:
        set_time(admin, "2027-03-01T00:00:30Z")
        yield lambda: forecast(admin)


def test_schedules_in_different_zones_crowd_in_the_same_minute(jobs, look):
    jobs.upsert_schedule("london", cron="0 4 * * *", tz="Europe/London")
    jobs.upsert_schedule("tashkent", cron="0 9 * * *", tz="Asia/Tashkent")
    jobs.upsert_schedule("twice", cron="30 * * * *", limit=2)
    jobs.upsert_schedule("paused", cron="0 4 * * *", paused=True)
    jobs.upsert_schedule("later", cron="0 4 2 * *")
    found = look()
    assert found["start"] == "2027-03-01T00:00:00Z"
    assert {minute: count for minute, count in enumerate(found["minutes"]) if count} == {30: 1, 90: 1, 240: 2}
    assert found["crowds"] == [{"at": "2027-03-01T04:00:00Z", "count": 2, "ids": ["london", "tashkent"]}]


def test_jitter_spreads_a_crowd(jobs, look):
    jobs.upsert_schedules(Schedule(f"digest:{n}", cron="0 9 * * *", jitter="30m") for n in range(100))
    minutes = look()["minutes"]
    assert sum(minutes[540:571]) == 100
    assert max(minutes) < 20


def test_many_schedules_are_sampled_and_scaled_up(jobs, look):
    jobs.upsert_schedules(Schedule(f"digest:{n}", cron=f"0 {9 if n % 4 else 18} * * *") for n in range(2000))
    found = look()
    assert (found["schedules"], found["sampled"]) == (2000, 1000)
    assert (found["minutes"][9 * 60], found["minutes"][18 * 60]) == (1500, 500)


@pytest.mark.long
def test_dense_timings_end_the_sample_early_and_the_page_says_so(jobs, client):
    jobs.upsert_schedules(Schedule(f"poll:{n}", every=f"{100 + n}ms") for n in range(500))
    found = client.get("/api/forecast").json
    assert found["sampled"] < 500
    assert set(found["minutes"][1:]) == {500}
    assert f"sample of {found['sampled']}" in client.get("/forecast").text


def test_a_few_hundred_schedules_are_counted_exactly_however_dense(jobs, look):
    jobs.upsert_schedules(Schedule(f"cron:{n}", cron="* * * * *", jitter="50s") for n in range(86))
    jobs.upsert_schedules(Schedule(f"every:{n}", every="1m", jitter="20s") for n in range(86))
    jobs.upsert_schedules(Schedule(f"daily:{n}", cron="0 9 * * *") for n in range(128))
    found = look()
    assert found["sampled"] == 300
    assert found["minutes"][539:542] == [172, 300, 172]


def test_a_minutes_list_agrees_with_the_forecast(jobs, url, look):
    jobs.upsert_schedules(Schedule(f"spread:{n}", cron="*/10 * * * *", jitter="7m") for n in range(60))
    jobs.upsert_schedules(Schedule(f"every:{n}", every=f"{50 + n * 7}s", jitter="45s") for n in range(20))
    jobs.upsert_schedule("twice", cron="*/5 * * * *", limit=2)
    jobs.upsert_schedule("overdue", at="2020-01-01")
    with AdminClient(url) as admin:
        set_time(admin, "2027-03-01T00:00:30Z")
        listed = [starting_in(admin, f"2027-03-01T00:{minute:02}Z", None, None) for minute in range(25)]
    assert [len(each["schedules"]) for each in listed] == look()["minutes"][:25]


def test_all_of_a_crowded_minute_can_be_listed_however_many(jobs, client):
    jobs.upsert_schedules(Schedule(f"digest:{n}", cron=f"{n % 2} 9 * * *") for n in range(5000))
    crowd = client.get("/api/forecast").json["crowds"][0]
    assert f"minute?at={quote(crowd['at'])}" in client.get("/forecast").text
    found, pages = set(), [{"cursor": "0"}]
    while cursor := pages[-1]["cursor"]:
        pages.append(client.get("/api/minute", query_string={"at": crowd["at"], "cursor": cursor}).json)
        found |= {each["id"] for each in pages[-1]["schedules"]}
    assert len(pages) > 2
    assert found == {f"digest:{n}" for n in range(int(crowd["at"][15]), 5000, 2)}
    for query in ("", "?at=2999-01-01", "?at=soon", f"?at={crowd['at']}&cursor=x"):
        assert client.get(f"/minute{query}").status_code == 400
