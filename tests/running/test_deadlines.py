"""The times that docs/workers.md and docs/guarantees.md give, with no process and no clock."""

from jobtick_workers.deadlines import CUT_OFF, LEASE_LOST, SHUTDOWN, Deadlines


def test_a_timeout_gives_the_attempt_ten_seconds_and_its_neighbours_twenty_more():
    deadlines = Deadlines(began_at=100, timeout=5)
    assert [deadlines.advance(now, renewed_at=0) for now in (104.9, 105, 106)] == [False, True, False]
    assert (deadlines.verdict.error, deadlines.force_at, deadlines.evict_at) == (
        "Timed out after 5s.",
        115,
        135,
    )


def test_a_lock_holder_that_is_cut_off_is_gone_before_its_lease_ends_however_late_that_is_noticed():
    for noticed in (1060.1, 1099):
        deadlines = Deadlines(began_at=0, timeout=0, lock_lease=100)
        assert [deadlines.advance(now, renewed_at=1000) for now in (1060, noticed)] == [False, True]
        assert (deadlines.verdict, deadlines.force_at, deadlines.evict_at) == (CUT_OFF, 1080, 1085)


def test_with_no_lock_and_no_timeout_an_attempt_outlasts_any_outage():
    assert not Deadlines(began_at=0, timeout=0).advance(1e9, renewed_at=0)


def test_a_later_reason_to_stop_brings_force_forward_and_never_puts_it_off():
    deadlines = Deadlines(began_at=0, timeout=0)
    assert [deadlines.stop(SHUTDOWN, now) for now in (1, 2)] == [True, False]
    assert deadlines.force_at == 11
    deadlines.stop(LEASE_LOST, 3)
    assert (deadlines.verdict, deadlines.force_at, deadlines.evict_at) == (SHUTDOWN, 3, 3.5)
