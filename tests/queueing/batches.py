"""Works many runs off at once, as a shared process does."""

from jobtick.store.runs import attempts
from support.rig import LEASE


def work_off(rig, result, output="", **details):
    """Gives the ids of the runs."""
    holder, reports, ids = attempts.Holder("many", LEASE, 100), [], []
    wanted = attempts.Wanted([*range(100)], ["jobs"])
    # A call that reports final failures takes nothing, since their lanes are kept for the hooks.
    while (taken := rig.link.run(attempts.exchange(holder, reports, wanted)).taken) or reports:
        outcome = attempts.Outcome(result, None if result == "succeeded" else "boom", **details)
        reports = [
            attempts.Report(each.lane, each.run.id, each.run.attempt, outcome, output) for each in taken
        ]
        ids += (each.run.id for each in taken)
    return ids
