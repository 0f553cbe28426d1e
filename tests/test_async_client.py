import asyncio
import inspect
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest
import redis.asyncio
from redis.asyncio import Redis

from jobtick import AsyncScheduler, NotFoundError, Schedule, Scheduler, UnavailableError
from support.waiting import wait_for


def test_it_has_the_same_methods_with_the_same_parameters():
    def methods(kind):
        found = inspect.getmembers(kind, inspect.isfunction)
        return {name: inspect.signature(method).parameters for name, method in found if name[0] != "_"}

    assert methods(AsyncScheduler) == methods(Scheduler)


def test_every_method_works_on_the_same_data(url, jobs, worker):
    worker()

    async def ended(client, run):
        async with asyncio.timeout(30):
            while (run := await client.get_run(run.id)).state.active:
                await asyncio.sleep(0.01)
        return run

    async def main():
        async with AsyncScheduler(url) as client:
            results = await asyncio.gather(
                *(client.upsert_schedule("chatty", cron="@daily") for _ in range(20))
            )
            assert sorted(result.status for result in results) == ["created"] + ["unchanged"] * 19
            assert await client.get_schedule("chatty") == jobs.get_schedule("chatty")
            await client.upsert_schedules([Schedule("b", cron="@daily", queue="idle")])
            assert (await client.sync([Schedule("c", every="1h")], group="g")).created == ["c"]
            assert [each.id async for each in client.get_schedules()] == ["b", "c", "chatty"]
            assert [(await client.pause("b")).paused, (await client.resume("b")).paused] == [True, False]

            run = await ended(client, await client.trigger("chatty"))
            assert "on stdout" in await client.logs(run.id)
            assert await client.runs("chatty") == [run]
            await ended(client, await client.enqueue("hopeless"))
            assert "failed" in [each.kind for each in await client.check()]
            assert len((await ended(client, await client.retry("hopeless"))).attempts) == 2
            assert (
                len(await client.backfill("b", "2024-01-01", "2024-01-02", force=True))
                == len(await client.cancel("b"))
                == 2
            )
            assert await client.remove_schedule("b")
            with pytest.raises(NotFoundError):
                await client.trigger("b")

    asyncio.run(main())


def test_a_cancelled_call_does_not_hand_its_answer_to_the_next(url, jobs):
    jobs.upsert_schedules(Schedule(id, every="1h") for id in "ab")

    async def main():
        async with AsyncScheduler(url) as client:
            for steps in range(12):
                call = asyncio.create_task(client.get_schedule("a"))
                for _ in range(steps):
                    await asyncio.sleep(0)
                call.cancel()
                await asyncio.wait([call])
                assert (await client.get_schedule("b")).id == "b"

    asyncio.run(main())


@pytest.mark.parametrize("connected", [False, True])
def test_a_cancel_at_any_step_ends_a_wait(url, jobs, connected):
    run = jobs.enqueue("t")

    async def main():
        async with AsyncScheduler(url) as client:
            for steps in range(60):
                await (client.get_run(run.id) if connected else client.close())
                waiting = asyncio.create_task(client.wait(run.id, "5s"))
                for _ in range(steps):
                    await asyncio.sleep(0)
                waiting.cancel()
                await asyncio.wait([waiting])
                assert waiting.cancelled(), steps

    asyncio.run(main())


def test_a_cancel_scope_of_anyio_gets_its_own_cancel_back(url, jobs):
    run = jobs.enqueue("t")

    async def cancel_after(steps, scope):
        for _ in range(steps):
            await asyncio.sleep(0)
        scope.cancel()

    async def main():
        async with AsyncScheduler(url) as client:
            for steps in range(30):
                with anyio.CancelScope() as scope:
                    cancelling = asyncio.create_task(cancel_after(steps, scope))
                    await client.wait(run.id, "5s")
                await cancelling
                assert scope.cancelled_caught

    asyncio.run(main())


async def enqueue_five(client):
    return await asyncio.gather(*(client.enqueue("t") for _ in range(5)))


@pytest.mark.parametrize("own_client", [False, True])
def test_one_client_serves_one_loop_after_another_and_leaves_no_connection(url, jobs, redis, own_client):
    client = AsyncScheduler(
        Redis.from_url(url, client_name="own") if own_client else f"{url}?client_name=own"
    )
    made = [asyncio.run(client.enqueue("t")) for _ in range(4)]
    assert {run.id for run in jobs.runs("t")} == {run.id for run in made}
    wait_for(lambda: "own" not in [each["name"] for each in redis.client_list()])


def test_one_client_serves_loops_in_several_threads_and_loops_that_are_just_closed(url, jobs):
    client = AsyncScheduler(f"{url}?max_connections=2")
    with ThreadPoolExecutor(4) as threads:
        assert [
            len(each) for each in threads.map(asyncio.run, [enqueue_five(client) for _ in range(12)])
        ] == [5] * 12
    for _ in range(2):
        loop = asyncio.new_event_loop()
        loop.run_until_complete(enqueue_five(client))
        loop.close()
    assert len(jobs.runs("t")) == 70


def test_it_reports_an_outage_and_goes_on_after_it(server):
    async def main():
        async with AsyncScheduler(server.url) as client:
            await client.upsert_schedule("a", every="1h")
            server.stop()
            with pytest.raises(UnavailableError):
                await client.get_schedule("a")
            server.start()
            assert await client.get_schedule("a")

    asyncio.run(main())


def test_a_client_of_the_wrong_kind_is_refused(url):
    with pytest.raises(TypeError, match="AsyncScheduler"):
        Scheduler(redis.asyncio.from_url(url))
    with pytest.raises(TypeError, match="Give it to Scheduler"):
        AsyncScheduler(redis.from_url(url))
