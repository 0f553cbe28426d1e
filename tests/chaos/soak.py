"""One soak, from starting the servers to the verdict."""

import random
import time
from contextlib import ExitStack, suppress

from chaos import checker, families, faults, launcher
from chaos.client import Client
from chaos.fleet import Member, crashes
from chaos.service import Network, Service
from chaos.tasks import LEDGER, PREFETCHED, now
from chaos.workload import RATE, to_time, workload
from jobtick import Scheduler, UnavailableError
from support.processes import Processes
from support.waiting import wait_for

# A soak that has made no progress for this many seconds is judged as it stands.
PATIENCE = 40


def soak(folder, *, seed, slots, fault_count, rate, losses=False, broken=None):
    """Print the figures and return the problems. With `losses`, Redis also comes back empty now and then."""
    folder.mkdir(exist_ok=True)
    for name in (LEDGER, PREFETCHED, families.LEDGER):
        (folder / name).touch()
    with ExitStack() as stack:
        processes = stack.enter_context(Processes(folder))
        service = Service(folder, processes, stack)
        stack.callback(processes.close)  # before the servers go
        jobs = stack.enter_context(Scheduler(service.url, "jobs"))
        members = [
            Member(role, number, Network(service), processes, folder, broken)
            for role, count in (("ticker", 3), ("worker", 5), ("host", 3))
            for number in range(count)
        ]
        for member in members:
            stack.callback(member.network.close)
        wait_for(lambda: all(member.up for member in members), "the tickers and workers to start", 60)

        begun = now()
        loads = workload(int(time.time() + 3) * 1000, slots, rate)
        jobs.upsert_schedules(load.schedule for load in loads)
        for load in loads:
            if load.paused_at_first:
                jobs.pause(load.schedule.id, until=to_time(load.slots[0]))
        saboteur = faults.Saboteur(service, members, jobs, folder / LEDGER)
        client = Client(service.url + launcher.url_options(broken), folder)
        stack.callback(client.close)
        plan = faults.draw(random.Random(seed), fault_count, losses)
        _inflict(plan, saboteur, members, begun + 4.5, slots / rate / max(fault_count, 1))
        client.stop()
        totals = _settle(jobs, loads, members)
        problems = saboteur.problems + client.lost(since=saboteur.whole_since)
        problems += client.misdelivered(saboteur.whole_since)
        problems += client.disorder(saboteur.whole_since) if client.rounds else ["stuck: no task was paused"]
        problems += [
            f"stuck: the override of {each.id}"
            for each in jobs.get_schedules()
            if each.override and each.override.until
        ]
        problems += [
            f"false alarm: {each.message}" for each in jobs.check() if each.kind == "emptied" and not losses
        ]
        rated = [run for load in loads if load.schedule.rate for run in jobs.runs(load.schedule.id)]
        starts = [round(each.started_at.timestamp() * 1000) for run in rated for each in run.attempts]
        problems += checker.check_rate(starts, RATE)
        problems += crashes(processes) + [problem for member in members for problem in member.problems]

    lives = checker.read_lives((folder / LEDGER).read_text().splitlines())
    verdict = checker.check(loads, lives, totals, saboteur.spells, saboteur.losses)
    wrong, resumed = families.check(families.read_signs((folder / families.LEDGER).read_text().splitlines()))
    problems += wrong if resumed else ["stuck: no parent resumed"]
    if saboteur.done.total() < fault_count:
        problems.append(f"stuck: only {saboteur.done.total()} faults found a target")
    if not verdict.slots_overridden:
        problems.append("stuck: no override took a slot away")
    if not (prefetched := (folder / PREFETCHED).stat().st_size):
        problems.append("stuck: no run was prefetched")
    if not verdict.slots_external:
        problems.append("stuck: no host ran a slot")
    print(
        f"seed {seed}: {sum(len(load.slots) for load in loads):,} slots in {now() - begun:.0f} s\n"
        f"{verdict.slots_run:,} ran, {verdict.slots_external:,} of them under exec; "
        f"{verdict.slots_passed_over:,} are on record as skipped or missed; "
        f"{verdict.slots_in_losses:,} went with Redis's data; "
        f"{verdict.slots_overridden:,} were overridden\n"
        f"{saboteur.done.total()} faults: {', '.join(f'{n} {kind}' for kind, n in sorted(saboteur.done.items()))}\n"
        f"{len(client.rounds):,} pauses of a task, {client.overrides:,} overrides, "
        f"{len(client.returned):,} changes returned, {len(client.posted):,} rows of an outbox, "
        f"{verdict.once:,} runs with one attempt started, {prefetched:,} prefetched, "
        f"{sum(member.network.replies_dropped for member in members)} replies dropped, "
        f"{verdict.cut_short} attempts cut short, {resumed:,} parents resumed, "
        f"{verdict.excused} met their retry on a frozen or cut-off worker"
    )
    return verdict.problems + problems


def _inflict(plan, saboteur, members, start, pause):
    done, progress_at = 0, start
    while saboteur.go_on() or (done < len(plan) and now() < progress_at + pause + PATIENCE):
        for member in members:
            member.revive()
        if done < len(plan) and now() >= start + done * pause and saboteur.inflict(plan[done]):
            done, progress_at = done + 1, now()
        time.sleep(0.02)


def _settle(jobs, loads, members):
    """Wait until no slot is left and no run is active, or the history stops growing, and return its totals."""
    ended, progress_at, totals = 0, now(), {}
    while now() < progress_at + PATIENCE:
        for member in members:
            member.revive()
        with suppress(UnavailableError):
            active = [
                run
                for state in ("queued", "retrying", "running", "waiting")
                for run in jobs.runs(state=state, limit=1)
            ]
            schedules = [each for each in jobs.get_schedules() if not each.id.startswith("note-")]
            totals = {schedule.id: schedule.totals for schedule in schedules}
            count = sum(sum(each.values()) for each in totals.values())
            if count == ended and not (
                active or any(each.next or each.paused or each.override for each in schedules)
            ):
                break
            if count != ended:
                ended, progress_at = count, now()
        time.sleep(0.5)
    return {load.schedule.id: totals.get(load.schedule.id, {}) for load in loads}
