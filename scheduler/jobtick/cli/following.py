"""Prints a run's output as it comes."""

import re
import time
from typing import TYPE_CHECKING

from jobtick.cli.display import print_output, say
from jobtick.errors import NotFoundError, printable
from jobtick.model.run import Attempt, Run, RunState

if TYPE_CHECKING:
    from jobtick.client.admin import AdminClient

_CUT = re.compile(r"\n\[\.\.\. ([\d,]+) bytes left out \.\.\.\]\n")


def follow(
    jobs: "AdminClient",
    run: Run,
    *,
    first: int = 1,
    only: int | None = None,
    wait: bool = True,
    quiet: bool = False,
) -> Run | None:
    """Print attempts from `first`, or `only` one, and with `wait` go on until it ends. `None`: it left the history."""
    number, printed, announced = only or first, 0, False
    while True:
        while not quiet and number <= min(len(run.attempts), only or len(run.attempts)):
            attempt = run.attempts[number - 1]
            if not announced:
                say(f"--- attempt {number} of run {run.id}, on {printable(attempt.worker)}")
            try:
                news, printed = unseen(jobs.logs(run.id, number), printed)
            except NotFoundError:
                return None
            print_output(news)
            announced = True
            if attempt.finished_at is None:
                break
            _tell_ending(run, attempt)
            number, printed, announced = number + 1, 0, False
        if not wait or not run.state.active or (only and number > only):
            return run
        time.sleep(0.1)
        if (latest := jobs.get_run(run.id)) is None:
            return None
        run = latest


def unseen(output: str, printed: int) -> tuple[str, int]:
    """What follows the first `printed` bytes of a stream whose middle may have been cut, and its length."""
    cut = _CUT.search(output)
    head, tail = (
        (output[: cut.start()].encode(), output[cut.end() :].encode()) if cut else (output.encode(), b"")
    )
    tail_at = len(head) + (int(cut[1].replace(",", "")) if cut else 0)
    lost = tail_at - max(printed, len(head))
    marker = f"\n[... {lost:,} bytes left out ...]\n".encode() if lost > 0 else b""
    news = head[printed:] + marker + tail[max(printed - tail_at, 0) :]
    return news.decode(errors="replace"), max(printed, tail_at + len(tail))


def _tell_ending(run: Run, attempt: Attempt) -> None:
    skipped = run.state == RunState.SKIPPED and attempt is run.attempts[-1]
    ending = f"failed: {printable(attempt.error)}" if attempt.error else "skipped" if skipped else "succeeded"
    say(f"--- attempt {attempt.number} {ending}")
