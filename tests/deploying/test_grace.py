import re
from pathlib import Path

import pytest

from jobtick.timing.durations import parse_duration
from jobtick_workers.deadlines import GRACE

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("file", "limit", "unit"),
    [
        ("Procfile", "()", "30s"),  # Heroku's
        ("docker-compose.yml", r"(?s)--grace.*?stop_grace_period: (\w+)", ""),
        ("deploy/kubernetes/worker.yaml", r"terminationGracePeriodSeconds: (\d+)", "s"),
        ("deploy/systemd/jobtick-worker@.service", r"TimeoutStopSec=(\d+)min", "m"),
    ],
)
def test_a_worker_has_stopped_its_attempts_before_its_platform_kills_it(file, limit, unit):
    text = (ROOT / file).read_text()
    grace = parse_duration(re.search(r"--grace,? (\d+\w)", text)[1], "grace")
    assert (parse_duration(re.search(limit, text)[1] + unit, "limit") - grace).total_seconds() > GRACE
