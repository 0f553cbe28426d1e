"""Slots from other implementations and from bug reports, kept beside the repository."""

import json
from datetime import datetime

import pytest

from jobtick import next_runs
from jobtick.errors import ScheduleError
from jobtick.timing.calendar import check_calendar
from jobtick.timing.cron.expression import check_cron
from jobtick.timing.describe import describe
from jobtick.timing.timeline import Timeline


def rows(shared, name):
    found = [json.loads(line) for line in (shared / "cases" / name).read_text().splitlines()]
    assert found
    return found


def millis(text):
    return int(datetime.fromisoformat(text).timestamp()) * 1000


@pytest.mark.parametrize("name", ["cron.jsonl", "cron-peers.jsonl", "cron-reports.jsonl", "calendar.jsonl"])
def test_every_reference_row_has_the_expected_slots(shared, name):
    for row in rows(shared, name):
        if "cron" in row:
            timeline = Timeline(cron=check_cron(row["cron"]), tz=row["tz"])
        else:
            timeline = Timeline(calendar=check_calendar(row["calendar"]), tz=row["tz"])
        expected = [millis(text) for text in row["next"]]
        assert [timeline.after(ms) for ms in [millis(row["after"]), *expected[:-1]]] == expected, row
        assert [timeline.after(ms - 1) for ms in expected] == expected, row
        assert describe(timeline)[0].isupper()


def test_every_invalid_row_is_refused_by_field_and_value(shared):
    for row in rows(shared, "cron-invalid.jsonl"):
        with pytest.raises(ScheduleError) as refusal:
            check_cron(row["cron"])
        if row["field"]:
            assert f"{row['field']}: {row['value']} " in str(refusal.value)


@pytest.mark.parametrize("name", ["rrule.jsonl", "days-off.jsonl"])
def test_every_row_of_rules_and_days_off_has_the_expected_slots(shared, name):
    for row in rows(shared, name):
        fields = {key: value for key, value in row.items() if key not in ("next", "last", "source")}
        found = next_runs(**fields, count=len(row["next"]) + row.get("last", False))
        assert found == [datetime.fromisoformat(text) for text in row["next"]], row
