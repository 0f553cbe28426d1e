"""What must hold of the stored data between any two scripts, read from Redis with none of the product's code."""

import json
from collections import Counter, defaultdict
from functools import cache

ACTIVE = ("queued", "running", "waiting", "retrying")
ENDINGS = ("succeeded", "failed", "skipped", "missed", "cancelled")


def _label(of):
    return f"task:{of['task']}" if "task" in of else f"schedule:{of['schedule']}"


def _key(of, kind):
    return f"task:{kind}:{of['task']}" if "task" in of else f"{kind}:{of['schedule']}"


def _line(run):
    policy = run.get("policy", {})
    task = run.get("task") or policy.get("task") or run["schedule"]
    key = {"high": "0", "low": "2"}.get(policy.get("priority"), "1") + policy.get("fair_key", task)
    queue = "" if "caller" in run else policy.get("queue", "jobs")
    return "\t".join((queue, key, task, policy.get("lock", ""), policy.get("rate_key", "")))


def _faults_of_lines(redis, runs, members, fields, locks):
    records = {name: json.loads(text) for name, text in fields("lines").items()}
    paused, lines, counts = fields("pauses"), defaultdict(set), defaultdict(Counter)
    for id, run in runs.items():
        if run["state"] == "queued" and not run.keys() & {"wait", "isolated"}:
            lines[_line(run)].add(id)
    for name, ids in lines.items():
        (queue, key, *_), line = name.split("\t"), records.get(name, {})
        if set(members(f"line:{name}")) != ids:
            yield f"the line {name!r} has not just {ids}"
        counts[name]["size"] = len(ids)
        counts[f"queue {queue}"].update({"size": len(ids), line.get("blocked", "ready"): len(ids)})
        places = [name in members(f"lines:{queue} {key}"), name in members(f"open:{queue}")]
        if places != ["blocked" not in line] * 2 or (places[0] and key not in members(f"turns:{queue}")):
            yield f"the line {name!r} is {line}, and has the wrong place in its queue"
        if queue and queue not in members("busy_queues"):
            yield f"no sweep will look at the queue {queue}"
        if not (limit := line.get("limit")):
            yield from [f"the line {name!r} is held back by nothing"] * ("blocked" in line)
            continue
        counts[limit].update(size=1, runs=len(ids))
        counts[f"{limit}\t{key}"]["size"] += 1
        waiters = members(f"waiters:{limit}")
        moves = limit in members("timers") or limit in paused or "agent" in records.get(limit, {})
        held = limit.startswith("lock ") and limit.removeprefix("lock ") in locks
        if name not in waiters:
            yield f"the line {name!r} is not in its wait queue"
        elif "blocked" in records.get(waiters[0], {}) and not (moves or held):
            yield f"nothing will move the wait queue of {limit!r}"
    for name in records.keys() | counts.keys():
        record = records.get(name, {})
        stored = {
            each: record[each] for each in record.keys() & {"size", "runs", "ready", "lock", "rate", "hold"}
        }
        if stored != counts[name]:
            yield f"{name!r} counts {stored}, and has {dict(counts[name])}"
        if "agent" in record and "limit" not in records.get(record["agent"], {}):
            yield f"the agent of {name!r} waits for nothing"
    for field, text in paused.items():
        if "ends" in json.loads(text) and f"unpause {field}" not in members("timers"):
            yield f"the pause of {field} will never end"


def faults(redis):
    """A sentence for each active run with no holder, place or timer, each lost lock and each index that is wrong."""

    @cache
    def members(key):
        return [each.decode() for each in redis.zrange(f"jobs:{key}", 0, -1)]

    def fields(key):
        return {name.decode(): text.decode() for name, text in redis.hgetall(f"jobs:{key}").items()}

    runs = {id: json.loads(text) for id, text in fields("runs").items()}
    states = {id: json.loads(text) for id, text in fields("states").items()}
    tasks = {name: json.loads(text) for name, text in fields("task:states").items()}
    locks = {name: text.split() for name, text in fields("locks").items()}
    held, found = fields("held"), []
    packs = {digest: text.split("\n") for digest, text in fields("packs").items()}

    def require(condition, text):
        if not condition:
            found.append(text)

    for id, run in runs.items():
        policy, wait = run.get("policy", {}), run.get("wait")
        require(("schedule" in run) != ("task" in run), f"{id} has not exactly one owner")
        require(
            bool(run.get("unresolved")) == (id in members(_key(run, "failures"))),
            f"{id}'s failure is mislaid",
        )
        require(("detail" in run) == (id in members(_key(run, "detailed"))), f"{id}'s detail is mislaid")
        listed = {
            index: [ending for ending in ENDINGS if id in members(_key(run, f"{index}:{ending}"))]
            for index in ("history", "counted", "expiry")
        }
        listed["timeline"] = [ending for ending in ENDINGS if id in members(f"timeline:{ending}")]
        listed = {index: endings for index, endings in listed.items() if endings}
        if run["state"] not in ACTIVE:
            kept_by = () if "unresolved" in run else ("expiry" if "kept_until" in run else "counted",)
            indexes = ("history", "timeline", *kept_by)
            require("unresolved" not in run or run["state"] == "failed", f"{id}'s failure is in no listing")
            require(
                listed == {index: [run["state"]] for index in indexes},
                f"{id} is {run['state']}, and listed under {listed}",
            )
            require(
                redis.zscore(f"jobs:timeline:{run['state']}", id) == run["ended"],
                f"{id} is not listed at the time of its end",
            )
            if "kept_until" in run:
                looked_at = redis.zscore("jobs:expiring", f"history {run['state']} {_label(run)}")
                require(looked_at is not None and looked_at <= run["kept_until"], f"{id} is kept too long")
            continue
        require(not listed, f"{id} is active, and listed under {listed}")
        sets = [name for name in ("active", "waiting") if id in members(_key(run, name))]
        require(
            sets == ["waiting" if wait in ("turn", "pause") else "active"],
            f"{id} waits for {wait}, and is in {sets}",
        )
        require("task" in run or run["schedule"] in members("busy"), f"no listing will find {id}")
        require((run["state"] == "retrying") == (id in members("retrying")), f"{id} has a wrong backoff")
        require((wait == "time") == (id in members("timers")), f"{id} is wrong about its timer")
        require(
            "expires" not in run or f"deadline {id}" in members("timers"), f"{id}'s deadline has no timer"
        )
        if "caller" in run and run["state"] != "running":
            require(f"exec {id}" in members("leases"), f"{id} would outlast its caller")
        require((run["state"] == "waiting") == (id in members("suspended")), f"{id} is wrong about waiting")
        if run["state"] == "waiting":
            step = run["steps"][run["step"] - 1]
            wakes = redis.zscore("jobs:suspended", id)
            require(wakes == run.get("wakes", 1e14), f"{id} will not wake when it says")
            entries = [entry.split(" ") for entry in fields(f"children:{id}").values()]
            awaited = [
                runs.get(child, {}).get("state") in ACTIVE for how, child in entries if how == "active"
            ]
            require("wakes" in run or any(awaited), f"{id} waits for nothing")
            require("next" in step or all(awaited), f"{id} waits for a run that has ended")
        elif wait == "parent":
            require(id in members(f"descendants:{run['under']}"), f"no resume will release {id}")
        elif run["state"] == "running":
            holder = run["tries"][-1]["worker"]
            holders = [name.partition("/")[0] for name, work in held.items() if work == id]
            require("max_duration" not in policy or id in members("limited"), f"{id} can never be slow")
            require(holders == [holder] and holder in members("leases"), f"{id} has no holder with a lease")
            require(
                "lock" not in policy or id in locks.get(policy["lock"], ()), f"{id} runs without its lock"
            )
        elif wait == "key":
            require(
                runs.get(run["predecessor"], {}).get("state") in ACTIVE,
                f"{id} waits for a run that has ended",
            )
        elif wait in ("turn", "pause"):
            paused = states[run["schedule"]].get("paused") and not run.get("unheld")
            require(paused or members(_key(run, "active")), f"{id} waits for its turn behind nothing")
        elif "isolated" in run:
            queue = policy.get("queue", "jobs")
            require(id in members(f"isolated:{queue}"), f"{id} is not among the isolated")
            require(queue in members("busy_queues"), f"no sweep will look at the queue of {id}")

    found += _faults_of_lines(redis, runs, members, fields, locks)
    for id in members("limited"):
        run = runs.get(id, {})
        require(run.get("state") == "running" or "began" in run, f"{id} is timed, and is not under way")
    require(
        set(members("suspended")) <= {id for id, run in runs.items() if run["state"] == "waiting"},
        "a run that is not waiting is suspended",
    )
    for id, run in runs.items():
        entries = fields(f"children:{id}") if "children" in run else {}
        for step in (step for step in run.get("steps", ()) if "first" in step):
            places = map(str, range(step["first"], step.get("next", step["made"] + 1)))
            counts = Counter(entries.get(place, "absent").split(" ")[0] for place in places)
            require(counts == step["counts"], f"the children of {id} are miscounted")
    for ending in ENDINGS:
        require(
            set(members(f"timeline:{ending}")) <= runs.keys(), f"timeline:{ending} has a run with no record"
        )
    for digest, (schedule, *lines) in packs.items():
        entries = [line.split(" ") for line in lines]
        require(
            sum(int(entry[5]) for entry in entries) == redis.hstrlen("jobs:logs", digest),
            f"the pack of {schedule} does not fit its output",
        )
        for ending in (f"-{digest}-{entry[0]}" for entry in entries):
            ids = [*runs, *members(f"history:succeeded:{schedule}")]
            require(not any(id.endswith(ending) for id in ids), f"{ending} is packed, and also elsewhere")
    require(set(members("packed")) == {lines[0] for lines in packs.values()}, "the packs are not listed")
    require(set(members("busy")) <= states.keys(), "a schedule that is gone counts as busy")
    require(set(members("tasks")) == tasks.keys(), "the tasks are not listed")

    for lock, ids in locks.items():
        for owner in (runs.get(id, {}) for id in ids):
            require(owner.get("state") == "running", f"the lock {lock} is lost")
        sizes = [runs.get(id, {}).get("policy", {}).get("lock_size", 1) for id in ids]
        require(len(ids) <= max(sizes, default=0), f"the lock {lock} has too many holders")
    waits = Counter(
        f"{run['wait']} {run.get('policy', {}).get('queue', 'jobs')}"
        for run in runs.values()
        if run.get("wait", "turn") not in ("turn", "pause") and "caller" not in run
    )
    require(
        {name: int(count) for name, count in fields("waits").items()} == waits,
        "the waiting runs are miscounted",
    )
    owners = [{"schedule": id} | state for id, state in states.items()]
    for owner in owners + [{"task": name} | state for name, state in tasks.items()]:
        label = _label(owner)
        own = [run for run in runs.values() if _label(run) == label]
        require(
            owner.get("bytes", 0) == sum(run.get("size", 0) for run in own),
            f"the bytes of {label} are miscounted",
        )
        require(
            owner.get("detail", 0) == sum(run.get("detail", 0) for run in own),
            f"the detail of {label} is miscounted",
        )
        failures = sum("unresolved" in run for run in own)
        require(owner.get("failures", 0) == failures, f"the failures of {label} are miscounted")
        require(not failures or label in members("failing"), f"{label} has failures, and is not failing")
        for name in ("active", "waiting"):
            for run in members(_key(owner, name)):
                require(runs.get(run, {}).get("state") in ACTIVE, f"{run} has ended, and is in {name}")
    for id, state in states.items():
        if "ends" in state.get("pause", {}):
            require(f"resume {id}" in members("timers"), f"the pause of {id} will never end")
        if ends := state.get("override", {}).get("ends"):
            require(redis.zscore("jobs:overrides", id) == ends, f"the override of {id} will not end in time")
        for followed in state.get("follow", {}).get("ids", ()):
            require(
                id in fields("followers").get(followed, "").split("\n"), f"{followed} will not release {id}"
            )
        if "removed" not in state:
            require(
                ("followed" in state) == redis.hexists("jobs:followers", id),
                f"{id} is wrong about being followed",
            )
        for tag in state.get("tags", ()):
            require(redis.sismember(f"jobs:tag:{tag}", id), f"{id} cannot be selected by its tag {tag}")
            require(
                any(each.endswith(f"\t{tag}") for each in members("tags")), f"the tag {tag} is not listed"
            )
        if "next" in state and not redis.hexists("jobs:broken", id):
            require(
                redis.zscore("jobs:due", id) == state.get("due", state["next"]),
                f"{id} is not due when it says",
            )
    require(set(members("due")) == set(fields("definitions")), "the due set does not list the schedules")
    return found
