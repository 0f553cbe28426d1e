"""Dismisses failures by their id, or by its kind the problem that only a person can close."""

from jobtick.errors import ScheduleError
from jobtick.model.alert_kinds import AlertKind
from jobtick.model.values import invalid
from jobtick.store.runs import failures
from jobtick.store.scripts import Call, Operation


def dismiss(id: str | None, kind: str | None) -> Operation[int]:
    if (id is None) == (kind is None):
        raise ScheduleError('Give either the id of a run, task or schedule, or kind="emptied".')
    if id is not None:
        return (yield from failures.dismiss(id))
    if kind != AlertKind.EMPTIED:
        raise invalid(
            "kind",
            kind,
            'only "emptied" is dismissed by its kind. For a failure, give its run, task or schedule',
        )
    return int((yield Call("losses/dismiss", {}))["count"])
