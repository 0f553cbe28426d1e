import pytest

from jobtick.timing.describe import describe
from jobtick.timing.instants import HORIZON_MS
from jobtick.timing.timeline import Timeline


@pytest.mark.parametrize(
    ("timeline", "after", "slot"),
    [
        (Timeline(every=300, origin=1000), 999, 1000),
        (Timeline(every=300, origin=1000), 1000, 1300),
        (Timeline(every=300, origin=1000), 3_000_001_299, 3_000_001_300),
        (Timeline(every=300, origin=1000, start=50), 999, 1250),
        (Timeline(every=300, origin=1000, start=5000), 0, 5000),
        (Timeline(every=300, end=600), 300, 600),
        (Timeline(every=300, end=600), 600, None),
        (Timeline(every=1000), HORIZON_MS - 1, None),
        (Timeline(at=500), 499, 500),
        (Timeline(at=500), 500, None),
        (Timeline(cron="* * * * *", start=120_000), 0, 120_000),
        (Timeline(cron="* * * * *", start=120_001), 0, 180_000),
        (Timeline(cron="* * * * *", start=0), -500_000, 0),
        (Timeline(calendar=("minutely",), end=60_000), 0, 60_000),
        (Timeline(calendar=("minutely",), end=59_999), 0, None),
    ],
)
def test_the_next_slot_is_strictly_later_and_within_inclusive_bounds(timeline, after, slot):
    assert timeline.after(after) == slot


@pytest.mark.parametrize(
    ("timeline", "words"),
    [
        (Timeline(cron="30 3 * * *", tz="Asia/Tashkent"), "At 03:30 every day (Asia/Tashkent)"),
        (Timeline(cron="@weekly"), "At 00:00 on Sunday (UTC)"),
        (Timeline(cron="0 9 ? april friL"), "At 09:00 on the last Friday of the month in April (UTC)"),
        (Timeline(cron="0 9 21 * *"), "At 09:00 on the 21st day of every month (UTC)"),
        (Timeline(cron="0 5 */2 * 1"), 'Cron "0 5 */2 * 1" (UTC)'),
        (Timeline(cron="0 5 1-31 * 1"), 'Cron "0 5 1-31 * 1" (UTC)'),
        (Timeline(cron="50-10 9 * * *"), 'Cron "50-10 9 * * *" (UTC)'),
        (Timeline(every=300_000), "Every 5 minutes"),
        (Timeline(every=3_600_000), "Every hour"),
        (Timeline(every=5_400_000, end=0), "Every 1 hour 30 minutes, until 1970-01-01T00:00:00Z"),
        (Timeline(at=86_400_000), "Once, at 1970-01-02T00:00:00Z"),
        (Timeline(calendar=("Mon 09:00",), tz="Asia/Tokyo"), 'Calendar "Mon 09:00" (Asia/Tokyo)'),
        (Timeline(calendar=("09:00 UTC",), tz="Asia/Tokyo"), 'Calendar "09:00 UTC"'),
    ],
)
def test_a_description_is_plain_english_unless_that_would_mislead(timeline, words):
    assert describe(timeline) == words
