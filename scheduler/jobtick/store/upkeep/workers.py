"""Lists the live processes, with what each runs."""

from collections import defaultdict
from typing import Literal, NamedTuple

from jobtick.model.on_call import Worker
from jobtick.model.run import RunState
from jobtick.store.history.reading import read_runs
from jobtick.store.records import Process
from jobtick.store.scripts import Call, Operation
from jobtick.store.upkeep.processes import host_and_pid


class HeldWork(NamedTuple):
    work: str
    holder: str
    supervisor: str | Literal[False]


def read_processes() -> Operation[tuple[list[Process], list[HeldWork]]]:
    held: list[HeldWork] = []
    cursor = "0"
    while True:
        answer = yield Call("upkeep/read_processes", {"cursor": cursor})
        held += (HeldWork(**each) for each in answer["held"])
        if (cursor := answer["cursor"]) == "0":
            return Process.readable(answer["processes"]), held


def live_workers() -> Operation[list[Worker]]:
    """Workers first. A holder of work with no live supervisor on record is listed by itself, with no queues."""
    processes, every = yield from read_processes()
    held: dict[str, set[str]] = defaultdict(set)
    for each in every:
        held[each.supervisor or each.holder].add(each.work)
    for name in held.keys() - {each.name for each in processes}:
        host, pid = host_and_pid(name)
        processes.append(Process(role="worker", name=name, host=host, pid=pid, patience=0))

    workers = []
    for process in sorted(processes, key=lambda each: (each.role != "worker", each.role, each.name)):
        work = sorted(held[process.name])
        runs = yield from read_runs([each for each in work if " " not in each], RunState.RUNNING)
        workers.append(
            Worker(
                name=process.name,
                role=process.role,
                host=process.host,
                pid=process.pid,
                queues=process.queues,
                concurrency=process.concurrency,
                per_process=process.per_process,
                draining=process.draining,
                running=tuple(sorted(runs, key=lambda run: run.attempts[-1].started_at)),
                plain_jobs=tuple(each.partition(" ")[2] for each in work if " " in each),
            )
        )
    return workers
