"""What Linux says about a process."""

import contextlib
import glob
import os
import time
from collections.abc import Iterable
from pathlib import Path


def with_descendants(pids: Iterable[int]) -> list[int]:
    parents = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError):
            parents[int(name)] = int(Path(f"/proc/{name}/stat").read_bytes().rpartition(b")")[2].split()[1])
    family = list(pids)
    for member in family:
        family.extend(pid for pid, parent in parents.items() if parent == member)
    return family


def cpu_seconds(pid: int) -> float:
    """The processor time of all its threads, or 0 if it is gone."""
    try:
        # The clock that clock_getcpuclockid(3) names. /proc counts in steps of 10 ms, too coarse when idle.
        return time.clock_gettime(~pid << 3 | 2)
    except OSError:
        return 0


def peak_megabytes(pid: int) -> float:
    return _megabytes(Path(f"/proc/{pid}/status"), "VmHWM")


def proportional_megabytes(pid: int) -> float:
    return _megabytes(Path(f"/proc/{pid}/smaps_rollup"), "Pss")


def connections_to(port: int, pids: Iterable[int]) -> int:
    """How many TCP connections to this port the processes have between them."""
    rows = map(str.split, Path("/proc/net/tcp").read_text().splitlines()[1:])
    sockets = {f"socket:[{row[9]}]" for row in rows if row[2].endswith(f":{port:04X}")}
    held = set()
    for pid in pids:
        for descriptor in glob.glob(f"/proc/{pid}/fd/*"):
            with contextlib.suppress(OSError):
                held.add(os.readlink(descriptor))
    return len(sockets & held)


def _megabytes(file: Path, name: str) -> float:
    """0 if the process has ended."""
    try:
        return int(field(file, name).removesuffix("kB") or 0) / 1024
    except (FileNotFoundError, ProcessLookupError):
        return 0


def field(file: Path, name: str) -> str:
    """The value on the first line that reads `name: value`, or nothing."""
    pairs = (line.partition(":") for line in file.read_text().splitlines())
    return next((value.strip() for key, _, value in pairs if key.strip() == name), "")
