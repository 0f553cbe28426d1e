"""What an imported job does when its workers have been away, or its last run is still going."""

from datetime import timedelta

import pytest

from support.rig import after


def test_a_crontab_line_makes_up_no_slot_that_its_worker_was_down_for(imported, jobs, rig):
    (entry,) = imported("my.crontab", "* * * * * job\n")
    jobs.upsert_schedules([entry.schedule])
    rig.tick()
    rig.tick("1m", times=3)
    rig.sleep("40s")
    assert rig.work() == []
    assert rig.history(entry.schedule.id) == [("missed", 1)] * 4
    rig.tick("20s")
    assert [run.scheduled_for for run in rig.work()] == [after("4m")]


@pytest.mark.parametrize(
    ("times", "seconds"), [("*/5 * * * *", 150), ("0,58 * * * *", 60), ("@hourly", 300), ("0 5 */2 * 1", 300)]
)
def test_a_line_waits_half_its_shortest_interval_and_five_minutes_at_most(imported, times, seconds):
    (entry,) = imported("my.crontab", f"{times} job\n")
    assert entry.schedule.deadline == timedelta(seconds=seconds)


def test_a_line_that_waited_for_its_lock_file_still_waits(imported, jobs, rig):
    (entry,) = imported("my.crontab", "@hourly flock /l job\n")
    jobs.upsert_schedules([entry.schedule])
    rig.tick()
    first = rig.take()
    rig.tick("1h")
    rig.tick("30m")
    first.finish()
    assert [run.scheduled_for for run in rig.work()] == [after("1h")]


@pytest.fixture
def timer(write, imported, jobs, rig):
    """Import a timer, and let its first slot come."""

    def timer(triggers):
        write("job.service", "[Service]\nType=oneshot\nExecStart=job\n")
        (entry,) = imported("job.timer", f"[Timer]\n{triggers}\n")
        jobs.upsert_schedules([entry.schedule])
        rig.tick()

    return timer


@pytest.mark.parametrize(
    ("triggers", "interval", "again"),
    [
        ("OnCalendar=hourly", "1h", True),
        ("OnCalendar=minutely", "1m", True),
        ("OnUnitActiveSec=1h", "1h", True),
        ("OnUnitInactiveSec=1h", "1h", False),
        ("OnCalendar=hourly\nDeferReactivation=yes", "1h", False),
    ],
)
def test_a_service_that_overruns_starts_again_at_once_and_once(timer, rig, triggers, interval, again):
    timer(triggers)
    first = rig.take()
    first.renew(lease=86_400_000)
    rig.tick((after(interval) - after("0s")) / 6, times=21)
    first.finish()
    assert len(rig.work()) == again


@pytest.mark.parametrize("persistent", ["true", "false"])
def test_a_timer_makes_up_only_the_latest_slot_that_its_worker_was_down_for(timer, rig, persistent):
    timer(f"OnCalendar=hourly\nPersistent={persistent}")
    rig.tick("1h", times=3)
    rig.tick("30m")
    assert [run.scheduled_for for run in rig.work()] == [after("3h")]


def test_a_persistent_timer_still_catches_up_over_its_longest_gap(timer, rig):
    timer("OnCalendar=Mon..Fri 00:00\nPersistent=true")
    rig.work()
    rig.tick("6d23h")
    assert [run.scheduled_for for run in rig.work()] == [after("4d")]
