"""What a tracing library's hook may ask about the attempt that it surrounds."""

import time

from jobtick_workers.executor.endings import outcome_of
from jobtick_workers.executor.executor import Attempt
from jobtick_workers.executor.work import current


class Observed:
    """Make it in an `around_attempt` hook."""

    def __init__(self) -> None:
        attempt = current.get()
        assert isinstance(attempt, Attempt)
        self.attempt = attempt
        self.queue = attempt.definition.queue or attempt.prefix

    def headers(self, library: str) -> dict[str, str]:
        """Those that the library sent along from `enqueue`."""
        return (self.attempt.trace or {}).get(library, {})

    @property
    def timed_out(self) -> bool:
        attempt, timeout = self.attempt, self.attempt.definition.timeout
        return bool(
            attempt.stopping and timeout and time.monotonic() - attempt.made_at >= timeout.total_seconds()
        )

    def is_failure(self, error: BaseException) -> bool:
        """Not so for `Skip`, `RetryAfter`, exit status 0, or a stop that was ordered for anything but a timeout."""
        if self.attempt.stopping:
            return self.timed_out
        return outcome_of(error)[0].result in ("failed", "permanent")
