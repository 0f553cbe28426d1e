"""What a server does once it has gone back to an earlier state, as after a failover or a crash with `everysec`."""

import pytest

from faults.observing import contents


@pytest.fixture
def checkpoint(redis):
    """Note the data as it is now, and return a function that goes back to it."""

    def checkpoint():
        saved = contents(redis)

        def go_back():
            redis.flushall()
            for key, value in saved.items():
                redis.restore(key, 0, value)

        return go_back

    return checkpoint


def test_a_slot_whose_tick_was_lost_runs_again_under_the_same_id_if_no_ticker_remembers_it(
    jobs, rig, checkpoint
):
    jobs.upsert_schedule("a", every="1h")
    go_back = checkpoint()
    rig.tick()
    [first] = rig.work()
    go_back()
    rig.forget_data()
    rig.tick("1s")
    assert [(run.id, run.attempt) for run in rig.work()] == [(first.id, 1)]


def test_an_attempt_whose_start_was_lost_is_disowned_and_made_again(jobs, rig, checkpoint):
    run = jobs.enqueue("record")
    go_back = checkpoint()
    hand = rig.take()
    go_back()
    assert hand.renew() is None
    again = rig.take()
    assert hand.finish().ended == "stale"
    assert (again.run.id, again.finish().ended) == (run.id, "succeeded")


def test_an_attempt_whose_result_was_lost_is_made_again(jobs, rig, checkpoint):
    run = jobs.enqueue("record")
    hand = rig.take()
    go_back = checkpoint()
    hand.finish()
    go_back()
    rig.tick("1s", times=17)
    assert [each.id for each in rig.work()] == [run.id]
