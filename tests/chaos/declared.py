"""The soak's tasks that go by a name. A worker of the old release, which has CHAOS_OLD set, lacks one."""

import os

from chaos.tasks import work
from jobtick import task


@task("charge", attempts=1)
def charge():
    work(seconds=0.7)


@task("errand", attempts=1)
def errand():
    work(seconds=0.05)


if not os.environ.get("CHAOS_OLD"):

    @task("novel")
    def novel():
        work()
