"""The schedules that an application declares. `jobtick dev` runs this module as a program, to import them afresh."""

import os
import sys
from collections.abc import Iterable
from contextlib import closing, redirect_stdout

from jobtick.client.blocking import Scheduler
from jobtick.client.sync import SyncResult
from jobtick.errors import JobtickError
from jobtick.model.declaring import declared_schedules
from jobtick.model.schedule import Schedule
from jobtick.runtime.framework import framework
from jobtick.runtime.log import EventLog
from jobtick.runtime.modules import import_modules, set_up_django

# Not the file's group, since each is synced without the other.
_GROUP = "dev-declared"


def load_declared(modules: Iterable[str]) -> list[Schedule]:
    with redirect_stdout(sys.stderr):  # what a module prints must not get into the JSON
        set_up_django()
        import_modules(modules)
    return declared_schedules()


def log_changes(log: EventLog, result: SyncResult) -> None:
    for what in ("created", "updated", "removed"):
        for id in getattr(result, what):
            log(what, schedule=id)


def _sync_for_dev(modules: list[str]) -> None:
    framework.overruled.update(("URL", "PREFIX"))
    with closing(EventLog("dev", "json" if os.environ["JOBS_LOG_FORMAT"] == "json" else "text")) as log:
        try:
            schedules = load_declared(modules)
            with Scheduler() as jobs:
                log_changes(log, jobs.sync(schedules, group=_GROUP, prune=True, force=True, adopt=True))
        except JobtickError as error:
            log("not-synced", "error", error=str(error))
        else:
            if schedules:
                log("synced", modules=",".join(modules), schedules=len(schedules))


if __name__ == "__main__":
    _sync_for_dev(sys.argv[1:])
    os._exit(0)  # the application may have started threads that never end
