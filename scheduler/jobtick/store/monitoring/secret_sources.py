"""Reads what tells which values in a report are secrets: `env`, and the names of tasks' parameters."""

from collections.abc import Sequence

from jobtick.model import parameters
from jobtick.reports.masked import Sources
from jobtick.store import definitions
from jobtick.store.scripts import Call, Operation


def read(
    schedules: Sequence[str] = (), runs: Sequence[str] = (), tasks: Sequence[str] = ()
) -> Operation[Sources]:
    """A run keeps the `env` that it was made with. With nothing to read, it makes no request."""
    subjects = [{"schedule": id} for id in schedules] + [{"run": id} for id in runs]
    subjects += ({"task": name} for name in tasks)
    texts: list[str | None] = []
    while len(texts) < len(subjects):
        texts += (yield Call("monitoring/read_secret_sources", {"subjects": subjects[len(texts) :]}))["texts"]
    owners = len(schedules) + len(runs)
    stored = {task: text for task, text in zip(tasks, texts[owners:], strict=True) if text}
    return Sources([*map(_env, texts[:owners])], parameters.of(tasks) | stored)


def _env(definition: str | None) -> dict[str, str]:
    try:
        return definitions.decode_work("", definition).env if definition else {}
    except definitions.DAMAGE:
        return {}
