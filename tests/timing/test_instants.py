from datetime import UTC, date, datetime, timedelta, timezone

import pytest

from jobtick.errors import ScheduleError
from jobtick.timing.instants import format_time, from_ms, parse_time, to_ms


@pytest.mark.parametrize(
    ("value", "utc"),
    [
        ("2027-07-01T09:00", "2027-07-01T07:00:00Z"),
        (" 2027-07-01 09:00:00 +05:00 ", "2027-07-01T04:00:00Z"),
        ("2027-07-01t09:00:00.123999z", "2027-07-01T09:00:00.123Z"),
        ("20270701T090000Z", "2027-07-01T09:00:00Z"),
        ("2027-07-01", "2027-06-30T22:00:00Z"),
        (date(2027, 7, 1), "2027-06-30T22:00:00Z"),
        (datetime(2027, 7, 1, tzinfo=timezone(timedelta(hours=-3))), "2027-07-01T03:00:00Z"),
        ("2027-03-28T02:30:00.5", "2027-03-28T01:00:00Z"),
        ("2027-10-31T02:30", "2027-10-31T00:30:00Z"),
        ("9999-12-31T23:59:59", "9999-12-31T22:59:59Z"),
    ],
)
def test_a_time_with_no_offset_is_read_in_the_zone(value, utc):
    moment = parse_time(value, "start", "Europe/Berlin")
    assert (format_time(moment), moment.tzinfo) == (utc, UTC)


@pytest.mark.parametrize(
    "value",
    [
        "tomorrow",
        "01/02/2027",
        "2027-02-30",
        "2027-01-01+05:00",
        "1969-12-31",
        "0001-01-01",
        1798000000,
        None,
    ],
)
def test_a_bad_time_is_refused_by_field_and_value(value):
    with pytest.raises(ScheduleError, match="Invalid time for start") as refusal:
        parse_time(value, "start")
    assert str(value) in str(refusal.value)


def test_milliseconds_are_exact_far_from_the_epoch():
    moment = datetime(2999, 12, 31, 23, 59, 59, 999_000, tzinfo=UTC)
    assert to_ms(moment) == 32_503_679_999_999
    assert from_ms(32_503_679_999_999) == moment
