"""Prints a run's output as it comes."""

import re
from typing import TYPE_CHECKING

from jobtick.cli.display import for_people, print_output, say
from jobtick.errors import NotFoundError, UnavailableError, printable
from jobtick.model.run import Run, RunState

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
    number, printed, announced, held = only or first, 0, False, ""
    while True:
        for place, attempt in enumerate(() if quiet else run.attempts):
            if not number <= attempt.number <= (only or attempt.number):
                continue
            number = attempt.number
            if not announced:
                say(f"--- attempt {number} of run {run.id}, on {printable(attempt.worker)}")
            try:
                news, printed = unseen(jobs.logs(run.id, number), printed)
            except NotFoundError:
                return None
            news, held = (held + news, "") if attempt.finished_at or not wait else _whole_lines(held + news)
            if news:
                print_output(for_people({**vars(run), "output": news}, jobs)["output"])
            announced = True
            if attempt.finished_at is None:
                break
            _tell_ending(for_people(run, jobs), place)
            number, printed, announced = number + 1, 0, False
        if not wait or not run.state.active or (only and number > only):
            return run
        if (latest := _after_a_while(jobs, run)) is None:
            return None
        run = latest


def _after_a_while(jobs: "AdminClient", run: Run) -> Run | None:
    """`wait` also finds a run that the history has dropped at once, and with no timeout it rides out an outage."""
    try:
        try:
            return jobs.wait(run.id, 0.1)
        except TimeoutError:
            return jobs.get_run(run.id) or jobs.wait(run.id)
        except UnavailableError:
            return jobs.wait(run.id)
    except NotFoundError:
        return None


def _whole_lines(text: str) -> tuple[str, str]:
    """And the rest, which has to wait, since it may end in the middle of a secret."""
    end = max(text.rfind("\n"), text.rfind("\r")) + 1
    return text[:end], text[end:]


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


def _tell_ending(run: Run, place: int) -> None:
    attempt = run.attempts[place]
    skipped = run.state == RunState.SKIPPED and attempt is run.attempts[-1]
    ending = f"failed: {printable(attempt.error)}" if attempt.error else "skipped" if skipped else "succeeded"
    ending = "was suspended" if attempt.suspended else ending
    say(f"--- attempt {attempt.number} {ending}")
