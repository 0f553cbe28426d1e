"""Schedules that run only when a test says so, and with the outcome that it names."""

from faults.observing import finish_together
from jobtick import Schedule

IDLE = {"cron": "0 0 29 2 *", "attempts": 1}


def register(rig, *ids, **fields):
    rig.jobs.upsert_schedules(Schedule(id, **{**IDLE, **fields}) for id in ids)


def end(rig, result, *ids, output="", after="1ms"):
    rig.sleep("1ms")
    for id in ids:
        rig.jobs.trigger(id)
    hands = rig.take_many(len(ids))
    rig.sleep(after)
    finish_together(rig, hands, result, output)


def numbered(count, stem="user:"):
    return [f"{stem}{number}" for number in range(count)]
