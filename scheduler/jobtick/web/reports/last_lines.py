"""A command's error is only its exit status. The cause is usually the last thing that it printed."""

from contextlib import suppress

from jobtick.client.admin import AdminClient
from jobtick.errors import NotFoundError
from jobtick.model.run import Run
from jobtick.runtime.masking import Masker

_LONGEST = 300


def last_line(jobs: AdminClient, run: Run) -> str | None:
    if run.task is None and run.attempts and run.attempts[-1].error:
        with suppress(NotFoundError):  # it has just left the history
            line = next(reversed(jobs.logs(run.id).rstrip().splitlines()), "")
            # Masked before it is cut, since a pattern may not match part of a secret.
            return Masker().text(line).strip()[:_LONGEST] or None
    return None
