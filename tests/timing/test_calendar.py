from datetime import datetime

import pytest

from jobtick.errors import ScheduleError
from jobtick.timing.calendar import Calendar, check_calendar


def ms(text):
    return int(datetime.fromisoformat(text).timestamp()) * 1000


def test_two_expressions_that_coincide_give_one_slot():
    calendar = Calendar(check_calendar(["Mon..Fri  08:15", "*-*~01 08:15"]), "UTC")
    assert calendar.after(ms("2027-03-31T00:00Z")) == ms("2027-03-31T08:15Z")
    assert calendar.after(ms("2027-03-31T08:15Z")) == ms("2027-04-01T08:15Z")


def test_an_expression_s_own_zone_wins():
    calendar = Calendar(("daily asia/tokyo",), "Europe/Berlin")
    assert calendar.after(ms("2027-01-01T00:00Z")) == ms("2027-01-01T15:00Z")


def test_a_range_of_one_value_stays_one_value_under_a_step():
    assert Calendar(("5..5/2:00",), "UTC").after(ms("2027-01-01T05:00Z")) == ms("2027-01-02T05:00Z")


def test_a_step_from_the_month_s_end_counts_as_in_systemd():
    assert Calendar(("*-01~1..12/5",), "UTC").after(ms("2028-01-01T00:00Z")) == ms("2028-01-21T00:00Z")


def test_a_past_year_is_valid_and_has_no_slot_left():
    assert Calendar(check_calendar("2001-01-01 *:00"), "Europe/Berlin").after(ms("2027-01-01T00:00Z")) is None


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("*-02-30", "never fire"),
        ("Mon 2027-01-01", "never fire"),
        ("25:00", "hour is wrong (allowed: 0..23)"),
        ("weekley", 'Did you mean "weekly"?'),
        ("09:00 Europe/Berln", 'Did you mean "Europe/Berlin"?'),
        ("*:*/5", "*:0/15"),
        ("0 4 * * *", "give it as cron"),
        ("", "Write it like"),
        ([], "a list of them"),
        ([5], "calendar: 5"),
        (["daily"] * 101, "limit is 100"),
        ("1," * 600, "limit is 1,000"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_refusal_names_the_fault_and_the_way_out(value, message):
    with pytest.raises(ScheduleError) as refusal:
        check_calendar(value)
    assert message in str(refusal.value)
