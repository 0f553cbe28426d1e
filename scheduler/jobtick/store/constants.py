"""The facts that Python and the scripts share. What only one Lua module needs is in that module."""

import json
from collections.abc import Mapping
from datetime import timedelta
from functools import cache
from typing import Literal, get_args, get_origin, get_type_hints

from jobtick.model.alert_kinds import AlertKind, Source
from jobtick.model.field import Reader
from jobtick.model.planner import DAY, MAX_BACKLOG
from jobtick.model.run import RunState
from jobtick.model.schedule import FIELDS
from jobtick.model.steps import MOST_GATHERED_BYTES
from jobtick.store.records import StateRecord, Wait
from jobtick.timing.durations import to_millis

FORMAT = "3"
# Upper bounds, in ms, of the buckets for lateness and duration.
BUCKETS = (10, 50, 250, 1000, 5000, 15000, 60000, 300000, 900000, 3600000, 21600000)
# The default length of a worker's lease, in ms.
LEASE = 15_000
# An attempt's fence is so many leases, or this part of the time that it has run if that is longer.
FENCE_LEASES, FENCE_PART = 4, 10
MOST_ANNOUNCEMENTS = 10_000
# For how many ms a run is left for a worker that has its task.
LACKING_FOR = 15 * 60_000
# The most attempts that one call reports or takes, and about the most text that goes with them.
BATCH = 100
BATCH_BYTES = 500_000
# How many runs a process that has one attempt at a time may hold beside that one.
MOST_PREFETCHED = 49
# About how many ids one step of a scan goes through.
SCAN_STEP = 1000
# How many runs of one owner and ending are kept by age.
MOST_KEPT = 100_000
# How many tasks and queues may be paused at once.
MOST_PAUSES = 1000
# How many followers may come one after another.
LONGEST_CHAIN = 100
# A step back in Redis's clock of more than this many ms is reported, and for so long.
CLOCK_STEP, CLOCK_STEP_SHOWN = 5000, 3_600_000
# After a loss of data: for how many ms the processes that were alive may report in, and for how many a ticker that
# falls silent while it restores holds the others' slots back.
ROLL_CALL, RESTORER_PATIENCE = 2500, 5000
# For how many different hours the endings of runs are counted apart.
COUNTED_HOURS = 30
# The bounds of each of the audit's two logs.
MOST_AUDITED = 10_000
MOST_AUDIT_BYTES = 8 * 1024 * 1024


@cache
def for_prelude() -> str:
    """Lua source for the tables SHARED and DEFAULT, and for `has_state_types`."""
    defaults = {
        name: field.default
        for name, field in FIELDS.items()
        if Reader.SCRIPTS in field.readers and field.default is not None
    }
    shared = {
        "ACTIVE": {state: True for state in RunState if state.active},
        # In the order in which a task that is short of room gives them up.
        "ENDINGS": sorted(
            (each for each in RunState if not each.active), key=lambda each: each is RunState.FAILED
        ),
        "BATCH": BATCH,
        "BATCH_BYTES": BATCH_BYTES,
        "BUCKETS": BUCKETS,
        "BUCKET_NAMES": [*map(str, BUCKETS)],
        "CLOCK_STEP": CLOCK_STEP,
        "COUNTED_HOURS": COUNTED_HOURS,
        "DAY": DAY,
        "FENCE_LEASES": FENCE_LEASES,
        "FENCE_PART": FENCE_PART,
        "FORMAT": FORMAT,
        "LACKING_FOR": LACKING_FOR,
        "LATE": 15 * 60_000,  # a run that starts so long after it was due is late
        "LEASE": LEASE,
        "LONGEST_CHAIN": LONGEST_CHAIN,
        "MOST_ANNOUNCEMENTS": MOST_ANNOUNCEMENTS,
        "MOST_AUDITED": MOST_AUDITED,
        "MOST_AUDIT_BYTES": MOST_AUDIT_BYTES,
        "MOST_DETAIL_BYTES": 16
        * 1024
        * 1024,  # for the output and tracebacks of an owner's unresolved failures
        "MOST_GATHERED_BYTES": MOST_GATHERED_BYTES,
        "MOST_KEPT": MOST_KEPT,
        "MOST_PACKED_OUTPUT": 600,  # bytes, of a success that has no record
        "MOST_PAUSES": MOST_PAUSES,
        "MOST_TASK_BYTES": 64 * 1024 * 1024,  # for all of a task's other ended runs
        "MOST_UNRESOLVED": 1_000_000,
        "MOST_WAITING": MAX_BACKLOG,
        "NEVER": 10**14,  # a time that no real one comes near
        "PRUNED_FOR": 7 * DAY,  # how long a pruned schedule's state is kept
        "RESTORER_PATIENCE": RESTORER_PATIENCE,
        "ROLL_CALL": ROLL_CALL,
        "ROUTE_KEPT_FOR": 30 * DAY,  # after its last use
        "SCAN_STEP": SCAN_STEP,
        "SOON": 1500,  # a ticker is woken for what is due sooner than this
        "WAITS": get_args(Wait),
        # Scores in the due set for schedules that have no next slot. No real time comes near them.
        "FOLLOWING": "500000000000000",
        "PAUSED": "1000000000000000",
        "FINISHED": "2000000000000000",
    }
    return f"local SHARED = {_on_demand(shared)}\nlocal DEFAULT = {_on_demand(defaults)}\n{_type_check()}"


def _on_demand(values: Mapping[str, object]) -> str:
    """A table that makes each value when it is first read, since a call reads few of them."""
    cases = " else".join(f"if name == '{name}' then value = {_lua(each)}" for name, each in values.items())
    lookup = f"function(known, name) local value {cases} end known[name] = value return value end"
    return f"setmetatable({{ _ = nil, _ = nil, _ = nil, _ = nil }}, {{ __index = {lookup} }})"


def _type_check() -> str:
    """A table of the types would be built on every call."""
    lua_types = {int: "number", str: "string", Literal: "string", bool: "boolean"}
    checks = (
        f"(state.{name} == nil or type(state.{name}) == '{lua_types.get(get_origin(hint) or hint, 'table')}')"
        for name, hint in get_type_hints(StateRecord).items()
    )
    return f"local function has_state_types(state) local type = type return {' and '.join(checks)} end\n"


def alert_kinds() -> str:
    """Lua source for the one module that has no file."""
    kinds = {
        "OF_RUNS": [kind for kind in AlertKind if kind.source is Source.RUN],
        "FAILING": {kind: True for kind in AlertKind if kind.fails},
        "OF_OWNERS": {kind: True for kind in AlertKind if kind.recovery},
    }
    return f"return {_lua(kinds)}\n"


def _lua(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"[{_lua(name)}]={_lua(each)}" for name, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "{" + ",".join(map(_lua, value)) + "}"
    return json.dumps(to_millis(value) if isinstance(value, timedelta) else value)
