"""Timings whose spelling now means something else keep the slots that 0.1.0 gave them."""

import json
import re

import pytest

from releases.release import SECOND

TIMINGS = {
    "country": {"cron": "0 18 L * *", "days_off": ["sat", "sun", "GB"], "on_day_off": "previous"},
    "end": {"cron": "0 9 * * *", "start": "2088-08-01", "end": "2088-08-03"},
    "minutes": {"every": "1M", "start": "2088-08-01"},
    "start": {"rrule": "FREQ=WEEKLY;BYDAY=MO", "start": "2088-08-02T08:00+10:00"},
    "zoned": {"rrule": "FREQ=WEEKLY;BYDAY=MO", "start": "2088-08-02T08:00", "tz": "Australia/Sydney"},
    "weeks": {"rrule": "FREQ=YEARLY;BYWEEKNO=40", "start": "2088-08-02T08:00"},
}
# In August 2088 the bank holiday is on the 30th, and in 2093 on the 31st.
PRINT_SLOTS = """
import json, jobtick
slots = {each.id: jobtick.next_runs(**each.to_dict(), after="2088-07-01", count=70) for each in jobs.get_schedules()}
print(json.dumps(slots, default=str))
"""


@pytest.fixture
def commit():
    return SECOND


@pytest.mark.long
def test_stored_and_exported_timings_keep_their_slots(released, present, allow_scan, redis, tmp_path):
    released.api(f"for id, fields in {TIMINGS}.items(): jobs.upsert_schedule(id, **fields)")
    before = json.loads(released.api(PRINT_SLOTS))
    assert "2093-08-31 18:00:00+00:00" in before["country"] and len(before["end"]) == 2
    old_file = released.cli("export")
    allow_scan()
    present.cli("migrate")
    assert json.loads(present.api(PRINT_SLOTS)) == before

    (tmp_path / "jobs.toml").write_text(present.cli("export"))
    assert f"{len(TIMINGS)} unchanged" in present.cli("sync", "jobs.toml")
    redis.flushall()
    present.cli("sync", "jobs.toml")
    assert json.loads(present.api(PRINT_SLOTS)) == before

    redis.flushall()
    (tmp_path / "jobs.toml").write_text(old_file)
    assert re.search(r"Warning.*GB-ENG.*read as GB-national", present.cli("sync", "jobs.toml"))
    after = json.loads(present.api(PRINT_SLOTS))
    # A file cannot say which release wrote it, and this rule now has the meaning that RFC 5545 gives it.
    assert after.pop("weeks")[:10] == before.pop("weeks")[::7]
    assert after == before
