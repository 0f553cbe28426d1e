"""Runs at full speed, to see whether Redis or any process grows."""

import os
import time
from datetime import UTC, datetime, timedelta
from heapq import nlargest
from itertools import pairwise
from pathlib import Path
from statistics import median

from redis import Redis

from chaos import launcher
from chaos.filling import fill
from jobtick import Schedule, Scheduler
from jobtick.runtime.embedded import EmbeddedServer
from support.processes import Processes, alive

EVERY = timedelta(milliseconds=100)
SAMPLES = 80
# Growth beyond both of these, from the first quarter of the samples to the last, is a leak.
SHARE, BYTES = 0.05, 1 << 20
# How many of its largest steps up do not count. A watchdog keeps the memory of its busiest round so far, which
# depends on chance. Filling that beforehand would leave so much room free as to hide a leak.
STEPS = {"watch, RSS": 2}


def measure(folder, seconds, schedules=600, *, worker_arguments=(), patience=300):
    """Print the figures and return the problems. More slots fall due than the worker can take, so it never idles."""
    with (
        EmbeddedServer(folder / "server") as server,
        Processes(folder) as processes,
        Scheduler(server.url, "jobs") as jobs,
        Redis.from_url(server.url) as redis,
    ):
        # On a grid each, so that no two share an entry in the ticker's caches, which then fill soon.
        starts = (datetime.now(UTC) + timedelta(milliseconds=number) for number in range(schedules))
        jobs.upsert_schedules(
            Schedule(f"s{number}", every=EVERY, start=start, task="chaos.tasks:nothing")
            for number, start in enumerate(starts)
        )
        commands = {
            "ticker": [],
            "worker": ["--concurrency", 2, *worker_arguments],
            "watch": ["--interval", "1s"],
        }
        started = {
            name: launcher.start(processes, name, *args, url=server.url, cwd=folder, quiet=True)
            for name, args in commands.items()
        }
        launched = time.monotonic()
        if problems := fill(jobs, redis, started, EVERY.total_seconds(), patience):
            return problems
        print(f"The bounded stores were full after {time.monotonic() - launched:.0f} s", flush=True)

        sizes, earlier_runs, begun = {}, successes(jobs), time.monotonic()
        for sample in range(1, SAMPLES + 1):
            time.sleep(max(0, begun + seconds * sample / SAMPLES - time.monotonic()))
            info = redis.info("memory")
            now = {"Redis, data": info["used_memory"] - info["mem_not_counted_for_evict"]}
            pids = {"Redis": server.pid} | {name: process.pid for name, process in started.items()}
            pids |= {f"worker's process {pid}": pid for pid in started["worker"].descendants()}
            now |= {f"{name}, RSS": resident(pid) for name, pid in pids.items() if alive(pid)}
            for name, size in now.items():
                sizes.setdefault(name, []).append(size)
        runs = successes(jobs) - earlier_runs
    print(f"{runs:,} runs in {seconds:g} s, {runs / seconds:,.0f} a second")
    return ([] if runs else ["nothing ran"]) + judge(sizes)


def judge(sizes):
    problems, quarter = [], SAMPLES // 4
    for name, series in sizes.items():
        early, late = median(series[:quarter]), median(series[-quarter:])
        print(f"{name:<32}{early / 2**20:8.2f} MiB, then {late / 2**20:6.2f} MiB")
        steps = nlargest(STEPS.get(name, 0), (max(after - before, 0) for before, after in pairwise(series)))
        if len(series) < SAMPLES:
            problems.append(f"not alive throughout: {name}")
        elif late - early - sum(steps) > max(early * SHARE, BYTES):
            problems.append(f"grew: {name}")
    return problems


def successes(jobs):
    return sum(each.totals.get("succeeded", 0) for each in jobs.get_schedules())


def resident(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
