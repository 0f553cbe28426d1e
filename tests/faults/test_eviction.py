"""A server that may delete any key is refused before anything is entrusted to it."""

import asyncio

import pytest
from redis import Redis

from jobtick import AsyncScheduler, Scheduler, StoreError

REFUSAL = r"maxmemory-policy allkeys-lru.*noeviction.*allow_eviction=true"


@pytest.fixture
def cache(server, redis):
    redis.config_set("maxmemory", "200mb")
    redis.config_set("maxmemory-policy", "allkeys-lru")
    return redis


def test_a_first_change_is_refused_until_the_policy_is_mended(cache, jobs, url):
    for change in (
        lambda: jobs.upsert_schedule("a", every="1h"),
        lambda: jobs.enqueue("t"),
        lambda: asyncio.run(AsyncScheduler(url).enqueue("t")),
    ):
        with pytest.raises(StoreError, match=REFUSAL):
            change()
    assert cache.keys() == []
    assert [each.kind for each in jobs.check() if each.severity == "problem"] == ["eviction"]
    cache.config_set("maxmemory-policy", "noeviction")
    assert jobs.upsert_schedule("a", every="1h").status == "created"


@pytest.mark.parametrize("command", ["ticker", "worker", "watch"])
def test_a_process_does_not_start(cache, cli, command):
    done = cli(command)
    assert done.returncode == 1
    assert "allow_eviction=true" in done.stderr


def test_the_risk_can_be_accepted(cache, url, monkeypatch):
    jobs = Scheduler(f"{url}?allow_eviction=true")
    assert jobs.enqueue("t").state == "queued"
    assert "eviction" not in [each.kind for each in jobs.check()]
    monkeypatch.setenv("JOBS_REDIS_OPTIONS", "allow_eviction=true")
    assert Scheduler(Redis.from_url(url)).enqueue("t").state == "queued"


@pytest.mark.parametrize(("maxmemory", "policy"), [(0, "allkeys-lru"), ("200mb", "volatile-lru")])
def test_a_server_that_can_take_nothing_that_matters_is_used(server, redis, jobs, maxmemory, policy):
    redis.config_set("maxmemory", maxmemory)
    redis.config_set("maxmemory-policy", policy)
    assert jobs.enqueue("t").state == "queued"
    assert "eviction" not in [each.kind for each in jobs.check()]
