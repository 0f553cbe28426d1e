"""The times that docs/reference/workers.md and docs/reference/guarantees.md give, with no process and no clock."""

import pytest

from jobtick_workers.deadlines import CUT_OFF, LEASE_LOST, SHUTDOWN, Deadlines


def test_a_timeout_gives_the_attempt_ten_seconds_and_its_neighbours_twenty_more():
    deadlines = Deadlines(began_at=100, timeout=5)
    assert [deadlines.advance(now, renewed_at=0) for now in (104.9, 105, 106)] == [False, True, False]
    assert (deadlines.verdict.error, deadlines.force_at, deadlines.evict_at) == (
        "Timed out after 5s.",
        115,
        135,
    )


@pytest.mark.parametrize(("running_for", "fence"), [(0, 60), (600, 60), (36_000, 3600)])
@pytest.mark.parametrize("noticed", [0.1, 14])
def test_an_attempt_that_is_cut_off_is_stopped_at_its_fence_and_gone_within_half_a_lease(
    running_for, fence, noticed
):
    deadlines, stop_at = Deadlines(began_at=0, timeout=0, fence_lease=15), running_for + fence
    assert [deadlines.advance(now, running_for) for now in (stop_at, stop_at + noticed)] == [False, True]
    assert (deadlines.verdict, deadlines.force_at, deadlines.evict_at) == (
        CUT_OFF,
        stop_at + 5,
        stop_at + 7.5,
    )


def test_with_no_fence_and_no_timeout_an_attempt_outlasts_any_outage():
    assert not Deadlines(began_at=0, timeout=0).advance(1e9, renewed_at=0)


def test_a_later_reason_to_stop_brings_force_forward_and_never_puts_it_off():
    deadlines = Deadlines(began_at=0, timeout=0)
    assert [deadlines.stop(SHUTDOWN, now) for now in (1, 2)] == [True, False]
    assert deadlines.force_at == 11
    deadlines.stop(LEASE_LOST, 3)
    assert (deadlines.verdict, deadlines.force_at, deadlines.evict_at) == (SHUTDOWN, 3, 3.5)
