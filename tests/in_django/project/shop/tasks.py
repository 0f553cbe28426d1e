import asyncio
import logging
import os
import time

from asgiref.sync import sync_to_async
from django.db import connection, transaction

from jobtick import Scheduler, call, current_run, on_final_failure, scheduled, task
from shop.models import Note

jobs = Scheduler()

if os.environ.get("QUERY_AT_IMPORT"):
    Note.objects.count()
if os.environ.get("UPSERT_AT_IMPORT"):
    jobs.upsert_schedule("at-import", cron="@yearly")


@task
def cleanup():
    print("cleaning the shop")


@task(attempts=1, keep_result=True)
def write(text):
    Note.objects.create(text=text)
    return Note.objects.count()


@task(attempts=1, keep_result=True)
async def awrite(text):
    await Note.objects.acreate(text=text)
    return await Note.objects.acount()


@task(attempts=1, keep_result=True)
def write_on_own_loop(text):
    return asyncio.run(awrite(text))


@task(attempts=1, keep_result=True)
def backend_pid():
    with connection.cursor() as cursor:
        cursor.execute("select pg_backend_pid()")
        return cursor.fetchone()[0]


@task(attempts=1, keep_result=True)
async def abackend_pid():
    return await sync_to_async(backend_pid)()


@task(attempts=1, keep_result=True)
def meet(count):
    """Ends only once so many attempts have used the database at the same time."""
    Note.objects.create(text="here")
    while Note.objects.count() < count:
        time.sleep(0.05)
    return backend_pid()


@task(attempts=1, keep_result=True)
async def ameet(count):
    return await sync_to_async(meet)(count)


@task(attempts=1)
def leave_a_transaction_open():
    transaction.atomic().__enter__()
    Note.objects.create(text="never committed")


@task(attempts=1)
async def aleave_a_transaction_open():
    await sync_to_async(leave_a_transaction_open)()


@task
def slow_query():
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("select pg_sleep(1.5)")


@task
async def aslow_query():
    await sync_to_async(slow_query)()


@task(attempts=1)
async def fail():
    raise ValueError("no")


@on_final_failure
async def note_failure(run, error):
    if run.task == "fail":
        await Note.objects.acreate(text=f"{run.task} failed")


@task
def fan_out(text):
    logging.getLogger("shop").info("fanning out %s", text)
    Scheduler().enqueue("write", args=[text])


@task
def fan_out_by_the_modules_client(text):
    jobs.enqueue("write", args=[text])


@task(attempts=1, keep_result=True)
def write_all(texts):
    run = current_run()
    run.step("first", transaction.atomic(write), "first")
    run.gather("rest", [call(awrite, text) for text in texts])
    return run.step("count", Note.objects.count)


@task
def checkpoint_too_soon():
    with transaction.atomic():
        Note.objects.create(text="never committed")
        current_run().checkpoint(1)


@scheduled("shop-report", cron="0 7 * * *", immediately=True)
def report():
    print("the shop has", Note.objects.count(), "notes")
