import pytest

from jobtick.model.registry import registry
from jobtick.testing import set_time
from support.rig import MONDAY


@pytest.fixture
def app(jobs, no_tasks, monkeypatch):
    """A scheduler on a stopped clock, in a process whose tasks and hooks are the test's own."""
    for name in ("around", "on_failure"):
        monkeypatch.setattr(registry, name, [])
    set_time(jobs, MONDAY)
    return jobs
