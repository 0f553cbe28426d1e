"""The soak's tasks that go by a name. A worker of the old release, which has CHAOS_OLD set, lacks one."""

import os

from chaos.tasks import PREFETCHED, work
from jobtick import task
from jobtick_workers.child.prefetch import Prefetcher


@task("charge", attempts=1)
def charge():
    work(seconds=0.7)


@task("errand", attempts=1)
def errand():
    work(seconds=0.05)


@task("brief")
def brief():
    """Enough come at once for a worker to prefetch them."""


@task("posted")
def posted(number):
    pass


if not os.environ.get("CHAOS_OLD"):

    @task("novel")
    def novel():
        work()


def _noting(hold):
    def noted(self, runs, taken_at):
        with open(PREFETCHED, "ab") as file:
            file.write(b"." * len(runs))
        hold(self, runs, taken_at)

    return noted


Prefetcher.hold = _noting(Prefetcher.hold)
