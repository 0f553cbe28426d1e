"""The facts that Python and the scripts share. Each is written once, and filled into a script as it is assembled."""

import json
from datetime import timedelta
from functools import cache
from typing import get_origin, get_type_hints

from jobtick.model.alert_kinds import AlertKind, Source
from jobtick.model.field import Reader
from jobtick.model.planner import MAX_BACKLOG
from jobtick.model.run import RunState
from jobtick.model.schedule import FIELDS
from jobtick.store.records import TASK_MARK, StateRecord
from jobtick.timing.durations import to_millis

FORMAT = "2"
# The format that is migrated, and what stands in place of either while that goes on.
OLD_FORMAT, MIGRATING = "1", "1-to-2"
# Upper bounds, in ms, of the buckets for lateness and duration.
BUCKETS = (10, 50, 250, 1000, 5000, 15000, 60000, 300000, 900000, 3600000, 21600000)
# The default length of a worker's lease, in ms.
LEASE = 15_000
# A run that starts this many ms after it was due is late.
LATE = 15 * 60_000
MOST_ANNOUNCEMENTS = 10_000
# Past so many open conditions, only those that a survey itself lists are opened.
MOST_CONDITIONS = 50_000
MOST_NOTICES = 10_000  # for each queue
# The most attempts that one call reports or takes, and about the most text that goes with them.
BATCH = 100
BATCH_BYTES = 500_000
# About how many ids one step of a scan goes through.
SCAN_STEP = 1000
# How many run records each repair looks at.
RUNS_CHECKED = 200
# For how many ms of silence a sync keeps its place in its group's turn.
SYNC_TURN = 10_000
# How many waiting runs one script deals with as lines move.
LINE_STEPS = 200
# How often a run may raise `RetryAfter` at no cost.
MOST_PUT_OFF = 100
# How long enqueued runs are kept, in ms: unresolved failures, and the rest.
KEEP_FAILED = 30 * 86_400_000
KEEP_ENDED = 86_400_000
# For each task: how many runs of one ending are kept by default; how many unresolved failures, and how many runs
# under `keep_for`; and how many bytes all of its ended runs may take.
MOST_AGED = 10_000
MOST_KEPT = 100_000
MOST_TASK_BYTES = 64 * 1024 * 1024
# The only queue has a due set of its own while it has up to this many schedules.
SMALL_QUEUE = 1000
# Up to this many queues, a survey reads the length of each, and so sees plain RQ jobs too.
FEW_QUEUES = 100
# How many successes a schedule's pack has, and how many bytes one of them may have printed.
MOST_PACKED = 10
MOST_PACKED_OUTPUT = 600
# How many of the runs that it has replaced a success resolves.
MOST_PREDECESSORS = 1000
# How many followers may come one after another.
LONGEST_CHAIN = 100
# A step back in Redis's clock of more than this many ms is reported, and for so long.
CLOCK_STEP, CLOCK_STEP_SHOWN = 5000, 3_600_000
# For how many different hours the endings of runs are counted apart.
COUNTED_HOURS = 30
# The bounds of each of the audit's two logs.
MOST_AUDITED = 10_000
MOST_AUDIT_BYTES = 8 * 1024 * 1024


@cache
def for_scripts() -> dict[str, str]:
    """Lua source by name, such as `'queued'` for `STATE.queued`."""
    lua_types = {int: "number", str: "string", bool: "boolean"}
    names: dict[str, dict[str, object]] = {
        "STATE": {state: state for state in RunState},
        "KIND": {kind.name.lower(): kind for kind in AlertKind},
        "DEFAULT": {
            name: field.default
            for name, field in FIELDS.items()
            if Reader.SCRIPTS in field.readers and field.default is not None
        },
        "SHARED": {
            "ACTIVE": {state: True for state in RunState if state.active},
            "ENDINGS": [state for state in RunState if not state.active],
            "RUN_KINDS": [kind for kind in AlertKind if kind.source is Source.RUN],
            "FAILING_KINDS": [kind for kind in AlertKind if kind.fails],
            "OF_A_SCHEDULE": {kind: True for kind in AlertKind if kind.recovery},
            "STATE_TYPES": {
                name: lua_types.get(get_origin(hint) or hint, "table")
                for name, hint in get_type_hints(StateRecord).items()
            },
            "BATCH": BATCH,
            "SCAN_STEP": SCAN_STEP,
            "BATCH_BYTES": BATCH_BYTES,
            "BUCKETS": BUCKETS,
            "BUCKET_NAMES": [f":{bound}" for bound in (*BUCKETS, "inf")],
            "FEW_QUEUES": FEW_QUEUES,
            # A follower's score in the due set: after any real time, and before those that are paused.
            "FOLLOWING": "500000000000000",
            "FORMAT": FORMAT,
            "KEEP_ENDED": KEEP_ENDED,
            "KEEP_FAILED": KEEP_FAILED,
            "LATE": LATE,
            "LEASE": LEASE,
            "LINE_STEPS": LINE_STEPS,
            "LONGEST_CHAIN": LONGEST_CHAIN,
            "CLOCK_STEP": CLOCK_STEP,
            "COUNTED_HOURS": COUNTED_HOURS,
            "MIGRATING": MIGRATING,
            "MOST_AGED": MOST_AGED,
            "MOST_ANNOUNCEMENTS": MOST_ANNOUNCEMENTS,
            "MOST_AUDITED": MOST_AUDITED,
            "MOST_AUDIT_BYTES": MOST_AUDIT_BYTES,
            "MOST_CONDITIONS": MOST_CONDITIONS,
            "MOST_KEPT": MOST_KEPT,
            "MOST_NOTICES": MOST_NOTICES,
            "MOST_PACKED": MOST_PACKED,
            "MOST_PACKED_OUTPUT": MOST_PACKED_OUTPUT,
            "MOST_PREDECESSORS": MOST_PREDECESSORS,
            "MOST_PUT_OFF": MOST_PUT_OFF,
            "MOST_TASK_BYTES": MOST_TASK_BYTES,
            "MOST_WAITING": MAX_BACKLOG,
            "OLD_FORMAT": OLD_FORMAT,
            "RUNS_CHECKED": RUNS_CHECKED,
            "SMALL_QUEUE": SMALL_QUEUE,
            "SYNC_TURN": SYNC_TURN,
            "TASK_MARK": TASK_MARK,
        },
    }
    return {
        f"{group}.{name}": _lua(value) for group, values in names.items() for name, value in values.items()
    }


def _lua(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"[{_lua(name)}]={_lua(each)}" for name, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "{" + ",".join(map(_lua, value)) + "}"
    return json.dumps(to_millis(value) if isinstance(value, timedelta) else value)
