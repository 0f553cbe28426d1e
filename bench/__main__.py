"""The command line: chooses the trials, interleaves them and writes the report."""

import argparse
import re
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from redis import RedisError

from bench import (
    aging,
    alone,
    backlog,
    comparison,
    fan_out,
    losses,
    machine,
    no_ops,
    producers,
    redis_time,
    release,
    replica,
    scale,
    waiting,
)
from bench.chart import chart
from bench.metrics import figure
from bench.report import Report
from bench.rig import BenchError
from bench.systems import BASELINE, Shape, System, TaskQueue
from bench.workload import Settings, Workload
from jobtick.errors import JobtickError

GROUPS: dict[str, Sequence[Workload[Any]]] = {
    "compare": (
        waiting.WAITING,
        aging.WORKLOAD,
        *no_ops.WORKLOADS,
        redis_time.WORKLOAD,
        *comparison.WORKLOADS,
    ),
    "scale": (*scale.WORKLOADS, losses.WORKLOAD),
    "backlog": backlog.WORKLOADS,
    "long": fan_out.WORKLOADS,
    "worker": (waiting.CROWD, alone.WORKLOAD, comparison.STOCK_RQ),
}
GROUPS["release"] = [*map(release.beside_baseline, (*GROUPS["compare"], alone.WORKLOAD))]
GROUPS["compare"] = [*GROUPS["compare"], *producers.WORKLOADS]
GROUPS["replica"] = [*map(replica.with_and_without, (*no_ops.WORKLOADS, *comparison.WORKLOADS))]
WORKLOADS = {workload.name: workload for group in GROUPS.values() for workload in group}
SYSTEMS = list(dict.fromkeys(system.name for workload in WORKLOADS.values() for system in workload.systems))


def main() -> int:
    options = _options()
    if sys.platform != "linux":
        raise BenchError("The benchmark reads /proc, so it needs Linux.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    settings = Settings(
        count=options.count,
        slots=options.slots,
        sizes=tuple(options.sizes),
        varied_count=options.varied_count,
        idle_seconds=options.idle_seconds,
        appendonly=options.appendonly,
        waiting_count=options.waiting_count,
        in_flight=options.in_flight,
        crowd_count=options.crowd_count,
        crowd_seconds=options.crowd_seconds,
        days_count=options.days_count,
        many_count=options.many_count,
    )
    workloads = [workload for name in options.workloads for workload in GROUPS.get(name) or [WORKLOADS[name]]]
    trials = [
        (workload, _as_asked(system, options))
        for workload, system in _interleave(workloads, options.systems, options.repeats)
    ]
    if not trials:
        raise BenchError("None of these systems takes part in these workloads.")
    systems = {system.name: system.prepare() for system in dict.fromkeys(system for _, system in trials)}
    report = Report(settings, machine.describe(settings) | systems)

    began = time.monotonic()
    for number, (workload, system) in enumerate(trials, 1):
        print(f"[{number}/{len(trials)}] {workload.name}, {system.name}", file=sys.stderr)
        try:
            for sample in workload.trial(system, settings):
                report.add(sample)
                metric = sample.metric
                print(
                    f"    {metric.key}, {sample.subject}: {figure(sample.value)} {metric.unit}",
                    file=sys.stderr,
                )
        except (BenchError, JobtickError, RedisError) as error:
            report.failures.append(f"{workload.name}, {system.name}: {error}")
            print("    failed", file=sys.stderr)

    print(report.to_text())
    charted = [result for result in report.results.values() if result.metric.charted]
    stem = options.out / "-".join(options.workloads).replace(".", "-")
    options.out.mkdir(parents=True, exist_ok=True)
    stem.with_suffix(".json").write_text(report.to_json(), encoding="utf-8")
    stem.with_suffix(".svg").write_text(chart(charted), encoding="utf-8")
    print(f"\nTook {time.monotonic() - began:.0f} s. Wrote {stem}.json and {stem}.svg", file=sys.stderr)
    return 1 if report.failures else 0


def _as_asked(system: System, options: argparse.Namespace) -> System:
    if system is BASELINE:
        system = replace(BASELINE, revision=options.baseline)
    if isinstance(system, TaskQueue):
        system = replace(system, best=dict(options.shape).get(system.name, system.best))
    return system


def _interleave(
    workloads: Sequence[Workload[Any]], names: Sequence[str], repeats: int | None
) -> Iterator[tuple[Workload[Any], System]]:
    """Each round has every trial once, in a shifted order, so that a slow spell hits all systems alike."""
    for round_number in range(repeats or max(workload.repeats for workload in workloads)):
        for workload in workloads:
            systems = [system for system in workload.systems if system.name in names]
            systems = [system for system in systems if round_number < (repeats or workload.trials_of(system))]
            for place in range(len(systems)):
                yield workload, systems[(place + round_number) % len(systems)]


def _options() -> argparse.Namespace:
    listing = "\n".join(
        f"{group}:\n" + "".join(f"  {workload.name:17}{workload.summary}\n" for workload in workloads)
        for group, workloads in GROUPS.items()
    )
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description="Measure jobtick beside its peers. Exits 1 if a trial fails, not for a missed target.",
        epilog=f"{listing}\nsystems: {' '.join(SYSTEMS)}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("workloads", nargs="*", default=["compare"], help="groups or workloads from below (compare)")
    add("--systems", nargs="+", choices=SYSTEMS, default=SYSTEMS, metavar="NAME", help="only these (all)")
    add(
        "--repeats",
        type=_positive,
        help="trials of each kind (3, but 1 for days, sizes and the slowest peers in async and many, and 5 in release)",
    )
    add("--count", type=_positive, default=5000, help="schedules in each comparison (%(default)s)")
    add("--slots", type=_positive, default=7, help="slots in a trial of delay (%(default)s)")
    add(
        "--sizes",
        type=_positive,
        nargs="+",
        default=[10_000, 100_000, 1_000_000],
        help="for sizes %(default)s",
    )
    add("--varied-count", type=_positive, default=10_000, help="schedules in varied, tickers (%(default)s)")
    add("--idle-seconds", type=_positive, default=10, help="how long to watch an idle ticker (%(default)s)")
    add("--waiting-count", type=_positive, default=2000, help="schedules in waiting (%(default)s)")
    add("--in-flight", type=_positive, default=500, help="runs at once in waiting (%(default)s)")
    add("--days-count", type=_positive, default=2000, help="schedules in days (%(default)s)")
    add(
        "--many-count",
        type=_positive,
        default=20_000,
        help="runs in many and gather; five times that in backlog and the rest of long (%(default)s)",
    )
    add(
        "--shape",
        type=_shape,
        action="append",
        default=[],
        metavar="NAME=PxN",
        help="for async, many and redis: give this system P processes of N at once (its best). Repeatable",
    )
    add("--crowd-count", type=_positive, default=10_000, help="runs at once in crowd (%(default)s)")
    add(
        "--crowd-seconds",
        type=_positive,
        default=20,
        help="each one's wait, to outlast a lease (%(default)s)",
    )
    add(
        "--baseline",
        default=BASELINE.revision,
        metavar="REVISION",
        help="the system baseline, from git (%(default)s)",
    )
    add("--appendonly", choices=["yes", "no"], default="yes", help="the server's AOF (%(default)s)")
    add(
        "--out",
        type=Path,
        default=Path(__file__).parent / "results",
        help="folder for the JSON and the chart",
    )
    options = parser.parse_args()
    if unknown := set(options.workloads) - GROUPS.keys() - WORKLOADS.keys():
        parser.error(f"unknown workload {min(unknown)}; choose from {', '.join([*GROUPS, *WORKLOADS])}")
    if options.count < 2:
        parser.error("--count must be 2 or more")
    return options


def _shape(text: str) -> tuple[str, Shape]:
    found = re.fullmatch(r"(.+)=(\d+)x(\d+)", text)
    if not found or found[1] not in SYSTEMS:
        raise argparse.ArgumentTypeError(f"{text} is not a system and its shape, such as jobtick=2x100")
    return found[1], Shape(_positive(found[2]), _positive(found[3]))


def _positive(text: str) -> int:
    if not text.replace("_", "").isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not a whole number above 0")
    return int(text)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (BenchError, JobtickError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
