"""The command behind `make chaos`."""

import argparse
import secrets
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from chaos import memory
from chaos.launcher import SAFEGUARDS
from chaos.soak import soak


def main():
    parser = argparse.ArgumentParser(
        prog="make chaos ARGS=", description="Check the guarantees under faults."
    )
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default: a random one")
    parser.add_argument("--slots", type=int, default=10_000, help="how many must run (default: %(default)s)")
    parser.add_argument("--faults", type=int, default=50, help="default: %(default)s")
    parser.add_argument("--rate", type=int, default=300, help="slots a second (default: %(default)s)")
    parser.add_argument(
        "--break", dest="broken", choices=SAFEGUARDS, help="take a safeguard out, to see the check fail"
    )
    parser.add_argument(
        "--memory",
        type=float,
        metavar="SECONDS",
        help="no faults: fill the bounded stores, then watch memory at full speed",
    )
    parser.add_argument(
        "--per-process",
        type=int,
        default=1,
        metavar="N",
        help="with --memory: the worker's (default: %(default)s)",
    )
    options = parser.parse_args()
    if options.per_process < 1 or (options.per_process > 1 and not options.memory):
        parser.error("--per-process takes a number from 1, and goes with --memory")

    folder = Path(tempfile.mkdtemp(prefix="jobtick-chaos-"))
    if options.memory:
        shared = ["--per-process", options.per_process] if options.per_process > 1 else []
        problems = memory.measure(folder, options.memory, worker_arguments=shared)
    else:
        # A loss of data takes the history with it, so most of the slots are checked against a history that is whole.
        common = {"seed": options.seed, "rate": options.rate, "broken": options.broken}
        slots, faults = options.slots // 4, options.faults // 4
        problems = soak(
            folder / "whole", slots=options.slots - slots, fault_count=options.faults - faults, **common
        )
        problems += soak(folder / "losses", slots=slots, fault_count=faults, losses=True, **common)
    if not problems:
        shutil.rmtree(folder)
        print("PASSED")
        return 0
    kinds = Counter(problem.partition(":")[0] for problem in problems)
    for kind in kinds:
        print(*[problem for problem in problems if problem.startswith(kind)][:3], sep="\n")
    print(
        f"FAILED: {', '.join(f'{count} {kind}' for kind, count in kinds.items())}. The logs are in {folder}"
    )
    return 1


sys.exit(main())
