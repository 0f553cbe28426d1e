import pytest

from jobtick import Schedule
from jobtick.client.admin import AdminClient
from jobtick.testing import set_time
from jobtick.web.forecast import forecast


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


def test_dense_timings_end_the_sample_early_and_the_page_says_so(jobs, client):
    jobs.upsert_schedules(Schedule(f"poll:{n}", every=f"{100 + n}ms") for n in range(200))
    found = client.get("/api/forecast").json
    assert found["sampled"] < 200
    assert set(found["minutes"][1:]) == {200}
    assert f"sample of {found['sampled']}" in client.get("/forecast").text
