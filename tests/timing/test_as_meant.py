"""A time, a zone or a day off is read as its writer meant it, or is refused."""

import time
from datetime import UTC, date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from dateutil import tz

from jobtick import Schedule, ScheduleError, next_runs
from jobtick.formats.jobs_toml import load_manifest
from jobtick.model.preview import explained
from jobtick.reports.json_views import in_words

SYDNEY = ZoneInfo("Australia/Sydney")
NAIVE = datetime(2090, 1, 2, 9)  # noqa: DTZ001
LAST_WORKING_DAY = {"cron": "0 18 L * *", "on_day_off": "previous"}


@pytest.fixture
def host_zone():
    with pytest.MonkeyPatch.context() as patch:
        yield lambda name: (patch.setenv("TZ", name), time.tzset())
    time.tzset()


def days(after, count=1, **fields):
    found = next_runs(after=after, count=count, **fields)
    return [str(each.astimezone(ZoneInfo(Schedule("a", **fields).tz)).date()) for each in found]


def notes(after, **fields):
    slots = next_runs(after=after, count=3, **fields)
    lines = explained(Schedule("a", **fields), slots, datetime.fromisoformat(f"{after}T00:00Z"))
    return [line.note for line in lines if line.runs]


@pytest.mark.parametrize("host", ["EST5", "GMT0BST,M3.5.0/1,M10.5.0"])
def test_a_naive_datetime_with_no_tz_is_refused_off_utc(jobs, host_zone, host):
    jobs.upsert_schedule("a", cron="@daily")
    host_zone(host)
    for field, use in [
        ("at", lambda: jobs.enqueue("t", at=NAIVE)),
        ("at", lambda: jobs.upsert_schedule("b", at=NAIVE)),
        ("start", lambda: Schedule("b", rrule="FREQ=DAILY", start=NAIVE)),
        ("end", lambda: Schedule("b", every="1h", end=NAIVE)),
        ("after", lambda: next_runs(cron="@daily", after=NAIVE)),
        ("until", lambda: jobs.pause("a", until=NAIVE)),
        ("since", lambda: jobs.runs(since=NAIVE)),
        ("to", lambda: jobs.backfill("a", "2024-01-01", NAIVE)),
    ]:
        with pytest.raises(ScheduleError, match=rf'{field}: "2090-01-02T09:00:00".* datetime.now\(UTC\)'):
            use()


def test_a_naive_time_is_taken_where_it_has_one_meaning(host_zone, tmp_path):
    in_utc = NAIVE.replace(tzinfo=UTC)
    host_zone("UTC0")
    assert Schedule("a", at=NAIVE).at == in_utc
    host_zone("EST5")
    assert Schedule("a", at=NAIVE, tz="UTC").at == Schedule("a", at="2090-01-02T09:00").at == in_utc
    assert Schedule("a", at=NAIVE, tz="Asia/Tokyo").at == in_utc - timedelta(hours=9)
    path = tmp_path / "jobs.toml"
    path.write_text("[defaults]\nstart = 2090-01-02T09:00:00\n[schedules.a]\nat = 2090-01-02T09:00:00\n")
    assert [(each.at, each.start) for each in load_manifest(path).schedules] == [(in_utc, in_utc)]


@pytest.mark.parametrize("end", ["2027-10-31", " 20271031", date(2027, 10, 31)])
def test_an_end_that_is_a_date_counts_whole(end):
    fields = {"cron": "0 * * * *", "tz": "Europe/Berlin", "start": "2027-10-31", "end": end}
    assert days("2027-01-01", 99, **fields) == ["2027-10-31"] * 25
    assert Schedule("a", **Schedule("a", **fields).to_dict()) == Schedule("a", **fields)
    assert len(days("2027-01-01", 99, **fields | {"end": "2027-10-31T00:00"})) == 1


def test_a_backfill_to_a_date_has_that_days_slots(jobs):
    jobs.upsert_schedule("a", cron="0 0,23 * * *", tz="America/New_York")
    made = jobs.backfill("a", "2024-01-01", date(2024, 1, 1), force=True)
    assert [run.scheduled_for.isoformat() for run in made] == [
        "2024-01-01T05:00:00+00:00",
        "2024-01-02T04:00:00+00:00",
    ]


def test_a_rule_that_starts_now_has_that_slot(rig, jobs):
    now = datetime.now(UTC).replace(microsecond=123_456) - timedelta(seconds=1)
    slot, rule = now.replace(microsecond=0), "FREQ=DAILY;COUNT=1"
    assert next_runs(rrule=rule, start=now) == [slot]
    assert next_runs(rrule=rule, start=now + timedelta(hours=1)) == [slot + timedelta(hours=1)]
    rig.set(now + timedelta(seconds=2))
    assert jobs.upsert_schedule("a", rrule=rule, start=now, missed="skip").next == slot
    assert jobs.upsert_schedule("old", rrule=rule, start=now - timedelta(minutes=1)).next is None
    rig.tick()
    assert [(run.state, run.scheduled_for) for run in jobs.runs("a")] == [("queued", slot)]


def test_days_are_those_of_the_starts_zone():
    monday = datetime(2027, 3, 29, 8, tzinfo=SYDNEY)
    weekly = {"rrule": "FREQ=WEEKLY;BYDAY=MO", "start": monday, "end": "2027-04-05"}
    assert next_runs(**weekly, after="2027-01-01") == [monday, monday + timedelta(weeks=1)]
    assert Schedule("a", **Schedule("a", **weekly).to_dict()) == Schedule("a", **weekly)
    assert next_runs(every="1d", days_off=["sat", "sun"], start=monday, after="2027-01-01")[0] == monday
    assert Schedule("a", cron="@daily", start=monday).tz == "UTC"


@pytest.mark.parametrize(
    "fields",
    [
        {"start": datetime(2027, 3, 29, 8, tzinfo=SYDNEY), "tz": "Europe/Berlin"},
        {"start": datetime(2027, 3, 29, 8, tzinfo=SYDNEY), "tz": "UTC"},
        {"start": "2027-03-29T08:00+11:00"},
    ],
)
def test_a_start_that_is_another_day_in_tz_is_refused(fields):
    with pytest.raises(ScheduleError, match=r"a Monday, but .* it is Sunday\. Set tz"):
        Schedule("a", rrule="FREQ=WEEKLY;BYDAY=MO", **fields)


def test_a_start_that_is_the_same_day_in_tz_gives_way_to_it():
    start = datetime(2027, 3, 29, 8, tzinfo=SYDNEY)
    assert Schedule("a", rrule="FREQ=WEEKLY", start=start, tz="Asia/Tokyo").tz == "Asia/Tokyo"


@pytest.mark.parametrize(
    "fields",
    [
        {"rrule": "FREQ=YEARLY;BYWEEKNO=20", "start": "2027-01-06T09:00"},
        {"rrule": "DTSTART;TZID=Australia/Sydney:20270106T080000 RRULE:FREQ=YEARLY;BYWEEKNO=20;"},
    ],
)
def test_a_week_number_with_no_day_takes_the_starts_weekday(fields):
    assert days("2027-01-01", 2, **fields) == [
        str(date.fromisocalendar(year, 20, 3)) for year in (2027, 2028)
    ]
    assert "in the 20th week on Wednesday" in in_words(Schedule("a", **fields))


@pytest.mark.parametrize("name", ["W. Europe Standard Time", '"(UTC+01:00) Amsterdam, Berlin"'])
@pytest.mark.parametrize("line", ["DTSTART", "EXDATE"])
def test_a_zone_of_outlook_is_refused_as_a_zone(name, line):
    with pytest.raises(ScheduleError, match=r"is no IANA time zone\. Outlook") as refusal:
        Schedule("a", rrule=f"{line};TZID={name}:20270104T090000\r\nRRULE:FREQ=WEEKLY", start="2027-01-04")
    assert f'TZID, "{name.strip(chr(34))}"' in str(refusal.value)


def test_a_country_whose_regions_mostly_have_more_holidays_is_refused():
    with pytest.raises(ScheduleError, match=r'Late Summer Bank Holiday.*GB-ENG, GB-NIR.*"GB-national"'):
        Schedule("a", cron="@daily", days_off=["gb"])
    for country in ("AU", "BA", "CA", "CH", "ES", "MY", "SH", "UK", "GBR"):
        with pytest.raises(ScheduleError, match="most regions"):
            Schedule("a", cron="@daily", days_off=[country])
    assert Schedule("a", cron="@daily", days_off=["US", "DE", "us-National"]).days_off == ["US", "DE"]
    for place, day in (("GB-ENG", "2026-08-28"), ("gb-national", "2026-08-31")):
        assert days("2026-08-01", days_off=["sat", "sun", place], **LAST_WORKING_DAY) == [day]


def test_the_national_days_are_stored_and_read_back(jobs):
    fields = {"cron": "@daily", "days_off": ["GB-national", "US"]}
    jobs.upsert_schedule("a", **fields)
    assert jobs.get_schedule("a").to_dict() == fields


@pytest.mark.parametrize(
    ("more", "day"),
    [(["CN"], "28"), (["CN", "US"], "27"), (["CN", "2026-02-28"], "27"), (["XSHG"], "27"), ([], "27")],
)
def test_an_official_working_day_at_a_weekend_is_a_working_day(more, day):
    assert days("2026-02-01", days_off=["sat", "sun", *more], **LAST_WORKING_DAY) == [f"2026-02-{day}"]


def test_a_preview_explains_a_slot_at_a_weekend():
    fields = {"cron": "0 9 * * *", "days_off": ["sat", "sun", "CN"]}
    assert notes("2026-02-27", **fields) == ["", "an official working day", ""]
    assert "even at a weekend" in in_words(Schedule("a", **fields))


def test_a_preview_says_when_a_calendar_has_run_out():
    fields = {"cron": "0 9 2 * *", "days_off": ["LK", "US"]}
    assert notes("2027-12-01", **fields) == ["", *["no LK holidays are known for 2028"] * 2]
    assert in_words(Schedule("a", **fields)).endswith("US holidays. No LK holidays are known after 2027")


@pytest.mark.parametrize(
    ("rule", "words", "slots"),
    [
        ("FREQ=DAILY;UNTIL=20270104T220000Z", "until 2027-01-05 at 09:00", ["04 08", "05 08"]),
        ("FREQ=DAILY;UNTIL=20270105T070000", "until 2027-01-05 at 07:00", ["04 08"]),
        ("FREQ=DAILY;COUNT=2 EXDATE:20270104T210000Z", "but not on 2027-01-05 at 08:00", ["04 08"]),
        ("FREQ=DAILY;COUNT=1 RDATE:20270105T220000Z", "and also on 2027-01-06 at 09:00", ["04 08", "06 09"]),
        (
            "FREQ=DAILY;COUNT=1 RDATE:20270106 EXDATE:20270106",
            "from 2027-01-04, but not on 2027-01-06",
            ["04 08"],
        ),
        ("FREQ=DAILY;BYHOUR=7;COUNT=1", "from 2027-01-04 at 08:00", ["05 07"]),
    ],
)
def test_a_rules_words_agree_with_its_slots(rule, words, slots):
    text = f"DTSTART;TZID=Australia/Sydney:20270104T080000 RRULE:{rule}"
    assert in_words(Schedule("a", rrule=text)).endswith(f"{words} (Australia/Sydney)")
    assert [f"{each.astimezone(SYDNEY):%d %H}" for each in next_runs(rrule=text, after="2027-01-01")] == slots


def test_the_words_name_the_zone_of_the_days_off_where_a_calendar_has_its_own():
    assert in_words(Schedule("a", calendar="08:00 Asia/Tokyo", days_off=["sun"])).endswith("Sundays (UTC)")


@pytest.mark.parametrize(("given", "name"), [(SYDNEY, "Australia/Sydney"), (UTC, "UTC"), (tz.UTC, "UTC")])
def test_tz_may_be_a_zone_object(given, name):
    assert Schedule("a", at="2090-01-01", tz=given) == Schedule("a", at="2090-01-01", tz=name)
    assert next_runs(cron="@daily", tz=given) == next_runs(cron="@daily", tz=name)


def test_a_fixed_offset_is_no_zone():
    with pytest.raises(ScheduleError, match="Use an IANA name"):
        Schedule("a", cron="@daily", tz=timezone(timedelta(hours=2)))


def test_a_delay_that_is_worked_out_from_the_clock_is_rounded_and_may_have_just_passed(rig, jobs):
    now = jobs.enqueue("t").scheduled_for
    later = jobs.enqueue("t", delay=timedelta(seconds=5, microseconds=999_999))
    assert later.scheduled_for == now + timedelta(seconds=6)
    assert jobs.enqueue("t", delay=timedelta(microseconds=-300)).scheduled_for == now
    with pytest.raises(ScheduleError, match="negative"):
        jobs.enqueue("t", delay=timedelta(days=-3))
    for left in (-0.001, timedelta(microseconds=-300)):
        with pytest.raises(TimeoutError):
            jobs.wait(later.id, left)
