import os
import pickle
import subprocess
import sys
from datetime import datetime
from importlib.resources import files

import pytest

from jobtick.errors import ScheduleError
from jobtick.timing.zones import zone


def test_any_letter_case_gives_the_official_spelling():
    assert zone("america/NEW_york").key == "America/New_York"


def test_a_datetime_in_a_zone_can_be_pickled():
    moment = datetime(2027, 7, 1, tzinfo=zone("Europe/Berlin"))
    assert pickle.loads(pickle.dumps(moment)).isoformat() == "2027-07-01T00:00:00+02:00"


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("Asia/Toshkent", 'Did you mean "Asia/Tashkent"?'),
        ("Europe/Istambul", 'Did you mean "Europe/Istanbul"?'),
        ("Tashkent", 'Did you mean "Asia/Tashkent"?'),
        ("new york", 'Did you mean "America/New_York"?'),
        ("UTC+5", "An offset"),
        ("../zones", "IANA name"),
        ("", "IANA name"),
        (5, "IANA name"),
    ],
)
def test_an_unknown_zone_is_refused_with_advice(name, advice):
    with pytest.raises(ScheduleError, match="tz") as refusal:
        zone(name)
    assert advice in str(refusal.value)


def test_the_host_s_zone_and_zone_files_change_nothing(tmp_path):
    (tmp_path / "Asia").mkdir()
    (tmp_path / "Asia/Tashkent").write_bytes((files("tzdata") / "zoneinfo/America/Denver").read_bytes())
    program = """
from jobtick.timing.instants import format_time, from_ms, parse_time, to_ms
from jobtick.timing.timeline import Timeline
after = to_ms(parse_time("2026-10-28T01:00", "after", "Asia/Tashkent"))
for timing in ({"cron": "30 3 * * 3"}, {"calendar": ("03:30",)}, {"calendar": ("03:30 Asia/Tashkent",)}):
    print(format_time(from_ms(Timeline(**timing, tz="Asia/Tashkent").after(after))))
"""
    env = {**os.environ, "TZ": "XXX-13", "PYTHONTZPATH": str(tmp_path), "TZDIR": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", program], env=env, text=True)
    assert printed.split() == ["2026-10-27T22:30:00Z"] * 3
