"""What must hold of the stored data between any two scripts, read from Redis with none of the product's code."""

import json

ACTIVE = ("queued", "running", "retrying")
ENDINGS = ("succeeded", "failed", "skipped", "missed", "cancelled")


def faults(redis):
    """A sentence for each active run with no holder, place or timer, each lost lock and each index that is wrong."""

    def members(key):
        return [each.decode() for each in redis.zrange(f"jobs:{key}", 0, -1)]

    def items(key):
        return [each.decode() for each in redis.lrange(key, 0, -1)]

    def fields(key):
        return {name.decode(): text.decode() for name, text in redis.hgetall(f"jobs:{key}").items()}

    runs = {id: json.loads(text) for id, text in fields("runs").items()}
    held, locks, found = fields("held"), fields("locks"), []

    def require(condition, text):
        if not condition:
            found.append(text)

    for id, run in runs.items():
        schedule, policy, wait = run["schedule"], run.get("policy", {}), run.get("wait")
        listed = [ending for ending in ENDINGS for each in items(f"jobs:{ending}:{schedule}") if each == id]
        if run["state"] not in ACTIVE:
            require(listed == [run["state"]], f"{id} is {run['state']}, and listed under {listed}")
            continue
        require(not listed, f"{id} is active, and listed under {listed}")
        sets = [name for name in ("active", "waiting") if id in members(f"{name}:{schedule}")]
        require(
            sets == ["waiting" if wait == "turn" else "active"], f"{id} waits for {wait}, and is in {sets}"
        )
        if run["state"] == "retrying" or "expires" in run:
            require(id in members("timers"), f"{id} has no timer")
        if run["state"] == "running":
            holder = run["tries"][-1]["worker"]
            holders = [name.partition("/")[0] for name, work in held.items() if work == id]
            require(holders == [holder] and holder in members("leases"), f"{id} has no holder with a lease")
            require("lock" not in policy or locks.get(policy["lock"]) == id, f"{id} runs without its lock")
        elif wait == "lock":
            require(id in items(f"jobs:lock:{policy['lock']}"), f"{id} is not in its lock's line")
            require(policy["lock"] in locks, f"{id} waits for a lock that nobody has")
        elif wait == "turn":
            require(members(f"active:{schedule}"), f"{id} waits for its turn behind nothing")
        elif run["state"] == "queued":
            queue = policy.get("queue", "jobs")
            job = id if run["pushes"] == 1 else f"{id}_{run['pushes']}"
            placed = job in items(f"rq:queue:{queue}") or id in members(f"apart:{queue}")
            require(placed and redis.exists(f"rq:job:{job}"), f"{id} is not in its queue")

    for lock, id in locks.items():
        owner = runs.get(id, {})
        require(
            owner.get("state") in ("queued", "running") and "wait" not in owner, f"the lock {lock} is lost"
        )
    for id, text in fields("states").items():
        state = json.loads(text)
        for name in ("active", "waiting"):
            for run in members(f"{name}:{id}"):
                require(runs.get(run, {}).get("state") in ACTIVE, f"{run} has ended, and is in {name}")
        if "next" in state:
            require(
                redis.zscore("jobs:due", id) == state.get("due", state["next"]),
                f"{id} is not due when it says",
            )
    require(set(members("due")) == set(fields("definitions")), "the due set does not list the schedules")
    return found
