"""What a person does about failed runs: retry them, or dismiss them."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from jobtick.errors import ScheduleError, StateError, shown
from jobtick.model.keywords import Duration, Time
from jobtick.model.moments import back_from, read_moment
from jobtick.model.planner import MAX_BACKLOG
from jobtick.model.run import Run, RunState
from jobtick.model.values import check_name
from jobtick.model.work import WHAT_RUNS
from jobtick.store import definitions
from jobtick.store.constants import BATCH
from jobtick.store.history.reading import LONGEST_LISTING, MOST_RUNS, runs_of
from jobtick.store.monitoring.audit import By, new_call
from jobtick.store.schedules.catalog import external_refusal, not_found
from jobtick.store.scripts import Call, Operation, present
from jobtick.timing.instants import to_ms

# The definition that a retry is to have. With none, a run whose schedule now does other work is refused.
Version = Literal["latest", "original"] | None


class Failure(NamedTuple):
    """An enqueued run whose failure is unresolved."""

    id: str
    at: int
    error: str
    active: bool  # it is being retried


class Failures(NamedTuple):
    found: list[Failure]  # newest first
    failed_by: int  # the time that they were counted from
    total: int  # how many of those on record had failed by then


def read_failures(task: str, failed_by: int | None, offset: int, count: int) -> Operation[Failures]:
    found: dict[str, Failure] = {}
    end = offset + count
    while True:
        request = present(
            task=check_name(task, "task"), failed_by=failed_by, offset=offset, count=end - offset
        )
        answer = yield Call("runs/read_errors", request)
        for each in answer["failures"]:
            found[each["id"]] = Failure(each["id"], each["at"], each["error"], "active" in each)
        if failed_by is None:  # after a step back in the clock, the newest may be later than now
            failed_by = max([answer["now"], *(each.at for each in found.values())])
        offset += answer["read"]
        if offset >= min(end, answer["total"]) or not answer["read"]:
            return Failures(list(found.values()), failed_by, answer["total"])


def choose(latest: bool, original: bool) -> Version:
    if latest and original:
        raise ScheduleError("Both latest and original given. Keep one.")
    return "latest" if latest else "original" if original else None


def _request(version: Version, by: By | None) -> dict[str, object]:
    return present(
        latest=version == "latest" or None, work=None if version else WHAT_RUNS, by=by or new_call()
    )


def _outdated(runs: str, changed: Sequence[str]) -> StateError:
    return StateError(
        f"The schedule's {', '.join(changed)} changed after {runs}, so a retry could run either. Add --latest "
        "for the present definition, or --original for the old one (in Python and the API, latest or original)."
    )


def retry(id: str, version: Version = None, by: By | None = None, from_start: bool = False) -> Operation[Run]:
    """`id` names a run; or a schedule or task, whose latest run that can be retried is then meant."""
    request = {
        "ids": [check_name(id, "id")],
        **_request(version, by),
        **present(from_start=from_start or None),
    }
    answer = yield Call("runs/retry", request)
    if "found" not in answer:
        if newest := (yield from _newest_failure(id)):
            answer = yield Call("runs/retry", {**request, "ids": [newest.id]})
        if "found" not in answer:
            yield from _refuse_if_external(id)
            raise StateError(f"{shown(id)} has no failed run. Use trigger or enqueue to run it now.")
    run = definitions.decode_described(answer["found"])
    if answer["status"] == "external":
        raise external_refusal(run.schedule_id, "retry")
    if answer["status"] == "outdated":
        raise _outdated(f"run {run.id} was made", answer["changed"])
    if answer["status"] != "retried":
        raise StateError(
            f"Run {run.id} cannot be retried{_refusal(run, answer['status'], answer.get('holder'))}"
        )
    return run


def _refuse_if_external(id: str) -> Operation[None]:
    [stored] = (yield Call("schedules/read", {"ids": [id]}))["schedules"]
    if definitions.stored_fields(stored["definition"] or "").get("external"):
        raise external_refusal(id, "retry")


def _newest_failure(id: str) -> Operation[Run | None]:
    failed = yield from runs_of(id, MOST_RUNS // 5, RunState.FAILED)
    if failed is None:
        raise (yield from not_found(id, "run or schedule"))
    retrying = (yield from runs_of(id, 1, RunState.RETRYING)) or []
    return max(failed + retrying, key=lambda run: (run.last_slot, run.id), default=None)


def _refusal(run: Run, status: str, holder: str | None) -> str:
    if status == "crowded":
        return f" now: {MAX_BACKLOG:,} runs of its schedule wait already. Cancel some, or wait."
    if status == "replaced":
        return f": run {holder} has its key, {shown(run.key)}. Retry or cancel that one."
    if status == "unscheduled":
        return " with the latest definition: it was enqueued, and has no schedule. Retry it as it is."
    again = "enqueue" if run.origin == "enqueue" else "trigger" if run.attempts else "backfill"
    return f": it is {run.state}. Instead, {'wait for it' if run.state.active else f'use {again}'}."


def retry_failed(
    name: str, since: Duration | Time | None, version: Version = None, by: By | None = None
) -> Operation[int]:
    """A task's unresolved failures, oldest first; or, if no such task was enqueued, a schedule's failed runs."""
    request = {"task": check_name(name, "task"), "cursor": "0"}
    first, by = 0 if since is None else read_moment(since, "since"), by or new_call()
    failed_at: dict[str, int] = {}
    while True:
        answer = yield Call("runs/scan_failures", request)
        words = list(answer["failures"])
        failed_at.update(zip(words[::2], map(int, words[1::2]), strict=True))
        if (cursor := answer["cursor"]) == "0":
            break
        request["cursor"] = cursor
    if not answer["known"]:
        yield from _refuse_if_external(name)
        runs = yield from runs_of(name, LONGEST_LISTING, RunState.FAILED)
        if runs is None:
            raise (yield from not_found(name, "task or schedule"))
        failed_at = {run.id: to_ms(run.attempts[-1].finished_at or run.scheduled_for) for run in runs}
    elif version == "latest":
        raise StateError(
            f"The runs of {shown(name)} were enqueued, so they have no latest definition to take."
        )
    start = back_from(answer["now"], first)
    ids = [id for at, id in sorted((at, id) for id, at in failed_at.items()) if at >= start]
    return (yield from retry_runs(ids, version, by))


def retry_runs(ids: Sequence[str], version: Version = None, by: By | None = None) -> Operation[int]:
    """Those of the runs that have failed and are still a problem. If any needs a `version`, none is retried."""
    request = {"failures": True, **_request(version, by)}
    outdated, changed = 0, set[str]()
    for offset in () if version else range(0, len(ids), BATCH):
        answer = yield Call("runs/retry", {**request, "ids": ids[offset : offset + BATCH], "dry_run": True})
        outdated += answer["outdated"]
        changed.update(answer.get("changed", ()))
    if outdated:
        raise _outdated(f"{outdated:,} of these runs had been made", sorted(changed))
    return (yield from _in_batches("runs/retry", ids, request))


def dismiss_runs(ids: Sequence[str]) -> Operation[int]:
    """Those of the enqueued runs whose failures are unresolved."""
    return (yield from _in_batches("runs/dismiss", ids, {"by": new_call()}))


def _in_batches(script: str, ids: Sequence[str], request: dict[str, object]) -> Operation[int]:
    count = 0
    for offset in range(0, len(ids), BATCH):
        count += (yield Call(script, {**request, "ids": ids[offset : offset + BATCH]}))["count"]
    return count


def dismiss(id: str) -> Operation[int]:
    count, request = 0, {"id": check_name(id, "id"), "by": new_call()}
    while True:
        answer = yield Call("runs/dismiss", request)
        if not answer.get("found") and not count:
            raise (yield from not_found(id, "run, task or schedule"))
        count += int(answer["count"])
        if not answer.get("more"):
            return count
