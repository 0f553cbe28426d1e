"""A machine whose cron calls `jobtick exec` for each slot of the external schedule, a little early or late."""

import os
import sys
import time
from contextlib import suppress

from jobtick import Scheduler, StoreError
from jobtick.cli import main as jobtick
from jobtick.store.loader import bundle
from jobtick_workers.external import caller  # noqa: F401 - loaded once, so that a call costs only a fork

ID = "external"


def serve(offset, *options):
    bundle()
    print("host started", flush=True)
    schedule = None
    while schedule is None:
        with suppress(StoreError), Scheduler() as jobs:
            schedule = jobs.get_schedule(ID)
        time.sleep(0.1)
    fields = schedule.to_dict()
    command, env, _ = fields.pop("command"), fields.pop("env"), fields.pop("external")
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in fields.items()]
    flags += [f"--env={name}={value}" for name, value in env.items()]
    while True:
        time.sleep((float(offset) - time.time()) % 1)
        if not os.fork():
            sys.exit(jobtick(["exec", ID, "--quiet", *flags, *options, "--", *command]))
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
