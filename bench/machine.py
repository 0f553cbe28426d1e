"""The hardware and the software that a run was measured on."""

import os
import platform
from importlib.metadata import version
from pathlib import Path

from bench import procfs
from bench.rig import fresh_rig
from bench.workload import Settings


def describe(settings: Settings) -> dict[str, str]:
    with fresh_rig(settings.server) as rig:
        info, config = rig.redis.info(), rig.redis.config_get("append*")
    server = (
        f"Valkey {info['valkey_version']}" if "valkey_version" in info else f"Redis {info['redis_version']}"
    )
    processor = procfs.field(Path("/proc/cpuinfo"), "model name") or platform.machine()
    gigabytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return {
        "hardware": f"{len(os.sched_getaffinity(0))} cores of {processor}, {gigabytes:.0f} GiB",
        "system": f"Linux {platform.release()}, load {os.getloadavg()[0]:.1f} at the start",
        "python": f"{platform.python_version()}, redis-py {version('redis')}, hiredis {version('hiredis')}",
        "server": (
            f"{server} on loopback TCP, started empty for each trial; appendonly {config['appendonly']}, "
            f"appendfsync {config['appendfsync']}, hz {info['configured_hz']}"
        ),
    }
