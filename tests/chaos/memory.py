"""Runs at full speed, to see whether Redis or any process grows."""

import os
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

from redis import Redis

from chaos import launcher
from jobtick import Schedule, Scheduler
from jobtick.runtime.embedded import EmbeddedServer
from support.processes import Processes, alive

SAMPLES = 100
# Growth beyond both of these, from the second fifth of the run to the last, is a leak.
SHARE, BYTES = 0.05, 1 << 20


def measure(folder, seconds, schedules=600):
    """Print the figures and return the problems. More slots fall due than the worker can take, so it never idles."""
    with (
        EmbeddedServer(folder / "server") as server,
        Processes(folder) as processes,
        Scheduler(server.url, "jobs") as jobs,
        Redis.from_url(server.url) as redis,
    ):
        # On a grid each, so that the ticker's bounded caches of slots are full before the first sample.
        starts = (datetime.now(UTC) + timedelta(milliseconds=number) for number in range(schedules))
        jobs.upsert_schedules(
            Schedule(f"s{number}", every="100ms", start=start, task="chaos.tasks:nothing")
            for number, start in enumerate(starts)
        )
        commands = {"ticker": [], "worker": ["--concurrency", 2], "watch": ["--interval", "1s"]}
        started = {
            name: launcher.start(processes, name, *args, url=server.url, cwd=folder, quiet=True)
            for name, args in commands.items()
        }
        sizes, begun = {}, time.monotonic()
        for sample in range(1, SAMPLES + 1):
            time.sleep(max(0, begun + seconds * sample / SAMPLES - time.monotonic()))
            if sample <= SAMPLES // 5:
                continue  # the histories are still filling
            info = redis.info("memory")
            now = {"Redis, data": info["used_memory"] - info["mem_not_counted_for_evict"]}
            pids = {"Redis": server.pid} | {name: process.pid for name, process in started.items()}
            pids |= {f"worker's process {pid}": pid for pid in started["worker"].descendants()}
            now |= {f"{name}, RSS": resident(pid) for name, pid in pids.items() if alive(pid)}
            for name, size in now.items():
                sizes.setdefault(name, []).append(size)
        runs = sum(each.totals.get("succeeded", 0) for each in jobs.get_schedules())
    print(f"{runs:,} runs in {seconds:g} s, {runs / seconds:,.0f} a second")
    return ([] if runs else ["nothing ran"]) + judge(sizes)


def judge(sizes):
    problems, fifth = [], SAMPLES // 5
    for name, series in sizes.items():
        early, late = median(series[:fifth]), median(series[-fifth:])
        print(f"{name:<32}{early / 2**20:8.2f} MiB, then {late / 2**20:6.2f} MiB")
        if len(series) < SAMPLES - fifth:
            problems.append(f"not alive throughout: {name}")
        elif late - early > max(early * SHARE, BYTES):
            problems.append(f"grew: {name}")
    return problems


def resident(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
