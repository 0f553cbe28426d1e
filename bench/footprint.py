"""The most that a worker takes while it is watched, summed over its processes."""

from collections.abc import Sequence
from dataclasses import dataclass

from bench import procfs


@dataclass
class Footprint:
    """RSS counts a shared page in each process that has it. PSS gives each its share."""

    programs: Sequence[int]
    # Counting connections is slow, so it is done only when the server's port is given.
    server_port: int | None = None
    pss_megabytes: float = 0
    rss_megabytes: float = 0
    connections: int = 0

    def look(self) -> None:
        """Linux keeps the peak of each process's RSS. The other two peaks are only the highest that is seen."""
        pids = procfs.with_descendants(self.programs)
        self.pss_megabytes = max(self.pss_megabytes, sum(map(procfs.proportional_megabytes, pids)))
        self.rss_megabytes = max(self.rss_megabytes, sum(map(procfs.peak_megabytes, pids)))
        if self.server_port:
            self.connections = max(self.connections, procfs.connections_to(self.server_port, pids))
