import pytest

from support import invariants


@pytest.fixture
def rig(rig, redis, no_tasks):
    """Whatever a test does by hand must leave the stored data sound."""
    yield rig
    assert invariants.faults(redis) == []
