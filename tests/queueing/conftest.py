import pytest

from support import invariants


@pytest.fixture
def worker(worker):
    return lambda *args, **more: worker("--import", "queueing.tasks", *args, **more)


@pytest.fixture
def rig(rig, redis):
    """Whatever a test does by hand must leave the stored data sound."""
    yield rig
    if redis.hlen("jobs:runs") < 500:
        assert invariants.faults(redis) == []


@pytest.fixture
def failures(jobs):
    """What `check` says of failures, by name."""
    return lambda: {problem.schedule: problem.message for problem in jobs.check() if problem.kind == "failed"}
