"""Every script that writes, sent twice and cut short at each of its commands."""

import itertools
import json
import re
from contextlib import suppress
from dataclasses import replace
from hashlib import sha1
from pathlib import Path

import pytest
from redis import Redis

import jobtick
from faults.observing import contents, go_back_to
from faults.scenes import SCENES
from fixtures.keyspace import dump
from jobtick import Scheduler, StoreError
from jobtick.store.connection import link, session
from jobtick.store.loader import bundle, file_of, has_receipts, script_names, sources
from jobtick.store.migrations import migration
from support import invariants
from support.rig import Rig

STORE = Path(jobtick.__file__).parent / "store"


def test_every_script_that_writes_has_a_scene(redis):
    """A script writes if it has the frame of a transaction, or else if its own file has a command that writes."""
    writes = {name.upper() for name, command in redis.command().items() if "write" in command["flags"]}
    writers = {"upkeep/leave", "queue/claim_names"}
    for name in script_names():
        words = re.findall("'([A-Z]+)'", sources()[file_of(name).decode()])
        if has_receipts(name) or writes & set(words):
            writers.add(name)
    assert writers == {name for name, _ in SCENES.values()}


def test_every_module_is_required_and_every_function_that_is_called_exists():
    """Redis would find a misspelt name only on the path that has it, which may be a rare one."""
    texts = {
        str(file.relative_to(STORE).with_suffix("")): re.sub("--.*", "", file.read_text())
        for file in STORE.rglob("*.lua")
    }
    required, used = {"core/prelude"}, set()
    for text in texts.values():
        required.update(re.findall(r"require\('([\w/]+)'\)", text))
        used.update(re.findall(r"require\('([\w/]+)'\)\.(\w+)", text))
        for names, values in re.findall(r"local ([\w, ]+) = (.*require.*)", text):
            for name, value in zip(names.split(", "), values.split(", "), strict=False):
                if module := re.fullmatch(r"require\('([\w/]+)'\)", value):
                    used.update((module[1], each) for each in re.findall(rf"(?<![.\w]){name}\.(\w+)", text))
    assert required - {"alert_kinds"} == {name for name in texts if "/scripts/" not in name}
    missing = [
        (module, name)
        for module, name in used
        if not re.search(rf"function \w+\.{name}\(|\b{name}\W*=|\.{name},", sources()[module])
    ]
    assert len(used) > 150 and missing == []


def data(url):
    """All that is stored, but for receipts and the stream's own ids, which differ from one sending to the next."""
    with Redis.from_url(url, decode_responses=True) as redis:
        keys = dump(redis)
    meta = keys.get("jobs:meta", {}).get("hash", {})
    for name in [name for name in meta if name.startswith("receipt:")]:
        del meta[name]
    if "jobs:alerts" in keys:
        keys["jobs:alerts"] = list(keys["jobs:alerts"]["stream"].values())
    # Lua writes an object's keys in no fixed order.
    for key in keys.keys() & {"jobs:states", "jobs:task:states", "jobs:runs", "jobs:lines"}:
        keys[key] = {id: json.loads(text) for id, text in keys[key]["hash"].items()}
    return keys


@pytest.fixture
def stage(redis, proxy, monkeypatch):
    """Set a scene, with chance taken out. Gives its rig, its step, and a function that goes back to before the step."""
    with Scheduler(proxy.url) as jobs:

        def stage(name):
            rig = Rig(jobs)
            step, saved, then = SCENES[name][1](rig), contents(redis), rig.now
            rig.forget_data()
            for module in ("runs.actions", "monitoring.audit"):
                fixed = type("Fixed", (), {"token_hex": lambda size: "00"})
                monkeypatch.setattr(f"jobtick.store.{module}.secrets", fixed)
            monkeypatch.setattr("jobtick.store.runs.attempts._chance", lambda: 0.5)

            def go_back():
                go_back_to(redis, saved)
                rig.set(then)
                rig.forget_data()

            return rig, step, go_back

        yield stage


@pytest.mark.parametrize("name", SCENES)
def test_a_script_whose_reply_is_lost_gives_the_same_answer_and_leaves_the_same_data(stage, proxy, url, name):
    _, step, go_back = stage(name)
    before = data(url)
    answer, stored = step(), data(url)
    assert stored != before
    go_back()
    proxy.drop_reply(b"\r\n%b\r\n" % file_of(SCENES[name][0]))
    assert step() == answer
    assert data(url) == stored
    assert proxy.replies_dropped == 1


# The command that fails is given a wrong key, so the error is Redis's own. `jobs:fuse` counts down to it.
FUSE = b"""local call = function(command, ...)
  if ARGV[7] == '%b' and redis.call('DECR', 'jobs:fuse') == 0 then return redis.call('INCR', 'jobs:fuse', command) end
  return redis.call(command, ...)
end local encode, decode = cjson.encode, cjson.decode"""
PLAIN = b"local call, encode, decode = redis.call, cjson.encode, cjson.decode"


def fused(script):
    assert PLAIN in bundle().source
    source = bundle().source.replace(PLAIN, FUSE.replace(b"\n", b" ") % file_of(script))
    return replace(bundle(), source=source, digest=sha1(source).hexdigest().encode())


def drain(rig):
    """With no further slots, every run must come to an end. Gives those that do not."""
    rig.tick("1s")
    for id, state in rig.link.client.hgetall("jobs:states").items():
        if json.loads(state).get("paused"):
            rig.jobs.resume(id.decode())
    for pause in rig.link.client.hkeys("jobs:pauses"):
        rig.jobs.resume(**dict([pause.decode().split(" ")]))
    for _ in range(8):
        queues = [key.decode() for key in rig.link.client.zrange("jobs:busy_queues", 0, -1)]
        while hand := rig.take(sorted(queues) or ["jobs"]):
            hand.finish()
        rig.link.client.hset("jobs:meta", mapping={"swept": rig.link.clock() + 20_000, "back": 0, "blink": 0})
        rig.sleep("20s")
        while rig.ticker.sweep():
            pass
        runs = map(json.loads, rig.link.client.hvals("jobs:runs"))
        if not (active := [run for run in runs if run["state"] in invariants.ACTIVE]):
            break
    return active


@pytest.mark.long
@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("again", "stride"),
    [
        pytest.param(False, 3, id="at every third"),
        pytest.param(False, 1, id="given up", marks=pytest.mark.slow),
        pytest.param(True, 1, id="sent again", marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize("name", SCENES)
def test_whichever_command_fails_no_run_is_stuck_and_no_lock_is_lost(
    stage, redis, monkeypatch, name, again, stride
):
    rig, step, go_back = stage(name)
    faulty = fused(SCENES[name][0])
    for number in itertools.count(stride, stride):
        go_back()
        redis.set("jobs:fuse", number)
        with monkeypatch.context() as patch, suppress(StoreError):
            for module in (link, session):
                patch.setattr(module, "bundle", lambda: faulty)
            step()
        if int(redis.get("jobs:fuse")) > 0:
            break
        if again:
            with suppress(jobtick.StateError):  # it had taken effect
                step()
        rig.link.run(migration.migrate(rig.link))  # as a ticker does when it starts
        while rig.ticker.sweep():
            pass
        assert invariants.faults(redis) == [], f"after command {number}"
        assert drain(rig) == [], f"after command {number}"
        assert not redis.exists("jobs:locks", "jobs:waiters:lock db", "jobs:lines", "jobs:suspects")
        assert not any(id.endswith(b"x") for id in redis.hkeys("jobs:runs")), "a slot became two runs"
    assert number > 3


def test_an_error_in_a_script_names_its_file_and_line(jobs, redis, rig):
    def named_lines(error, wanted):
        places = re.findall(r"([\w/]+\.lua):(\d+)", str(error.value))
        return [
            (STORE / file).read_text().splitlines()[int(line) - 1] for file, line in places if file == wanted
        ]

    redis.set("rq:queues", "not a set")
    with pytest.raises(StoreError, match="WRONGTYPE") as writing:
        jobs.enqueue("t")
    redis.delete("rq:queues")
    redis.set("jobs:stats", "not a hash")
    with pytest.raises(StoreError, match="WRONGTYPE") as reading:
        jobs.check()
    jobs.upsert_schedule("a", every="1m", deadline="1m", queue="other")
    redis.hset("jobs:states", "a", redis.hget("jobs:states", "a").replace(b"60000", b"true"))
    with pytest.raises(StoreError, match="arithmetic") as computing:
        rig.ticker.tick()

    assert "SADD" in named_lines(writing, "queue/rq.lua")[0]
    assert "'stats'" in named_lines(reading, "monitoring/scripts/read_snapshot.lua")[0]
    assert ".deadline" in named_lines(computing, "runs/admission.lua")[0]
