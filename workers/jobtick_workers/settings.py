"""What a worker is asked to do."""

from dataclasses import dataclass

import redis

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
    max_runs: int | None = None
    max_memory: int | None = None  # bytes
    show_output: bool = False
    forward_logs: bool = False
    # The one run to attempt, for a stock RQ worker that has popped its job.
    claim: str | None = None

    @property
    def shared(self) -> bool:
        return self.per_process > 1
