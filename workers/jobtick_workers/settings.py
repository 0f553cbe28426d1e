"""What a worker is asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass

import redis

from jobtick.model.values import check_queue, invalid
from jobtick.store.constants import LEASE


@dataclass(frozen=True, kw_only=True)
class Settings:
    server: "str | redis.Redis"
    prefix: str
    queues: tuple[str, ...]
    weights: tuple[int, ...] = ()  # one for each queue; with none, earlier queues come first
    concurrency: int = 4
    per_process: int = 1
    lease: int = LEASE  # ms
    grace: float | None = None  # seconds from the first request to stop until the second
    max_runs: int | None = None
    max_memory: int | None = None  # bytes
    show_output: bool = False
    forward_logs: bool = False
    # A run whose task it lacks is left for another worker. Under `dev` and in tests it fails.
    leaves_unknown: bool = True
    # It makes one attempt, for a stock RQ worker that has popped a ticket.
    stock: bool = False
    burst: bool = False  # it exits once nothing is running and nothing could start
    # Its children are threads of an application's process, which cannot be killed.
    hosted: bool = False

    @property
    def shared(self) -> bool:
        return self.per_process > 1 or self.hosted


def read_queues(words: Sequence[str]) -> tuple[tuple[str, ...], tuple[int, ...]]:
    """The queues and any weights, from words such as "mail=3"."""
    weights: dict[str, int] = {}
    for word in words:
        queue, equals, text = word.partition("=")
        if equals and not (text.isascii() and text.isdecimal() and len(text) < 5 and 1 <= int(text) <= 1000):
            raise invalid("queue", word, f"a weight is a whole number from 1 to 1000, as in {queue}=3")
        if weights.setdefault(check_queue(queue), int(text or 1)) != int(text or 1):
            raise invalid("queue", word, "it is given twice, with different weights; keep one")
    return tuple(weights), tuple(weights.values()) if any("=" in word for word in words) else ()
