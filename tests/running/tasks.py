"""Tasks that wait, block and crash, for workers whose attempts share a process."""

import asyncio
import ctypes
import logging
import os
import resource
import signal
import time
from pathlib import Path

from sample_tasks import note

from jobtick import current_run, task


def say(word):
    print(word, current_run().id)
    logging.getLogger("app").info("logged %s", current_run().id)


async def until(file):
    while not Path(file).exists():
        await asyncio.sleep(0.05)


@task
async def waits(seconds, cleaning=0):
    note("start", task=current_run().task)
    try:
        await asyncio.sleep(seconds)
    finally:
        await asyncio.sleep(cleaning)
        note("end")


def wrapped(seconds):
    """As under a decorator that is not itself async."""
    return waits(seconds)


@task
async def bystander(gate="gate"):
    note("start")
    say("began")
    try:
        await until(gate)
    finally:
        note("end")
    say("ended")


@task
def plain_bystander(gate="gate"):
    note("start")
    say("began")
    while not Path(gate).exists():
        time.sleep(0.05)
    note("end")
    say("ended")


@task
async def blocks(seconds, after="."):
    note("start")
    say("began")
    try:
        await until(after)
        time.sleep(seconds)
    finally:
        note("end")


@task
async def will_not_stop():
    note("start")
    say("began")
    while True:
        try:
            await asyncio.sleep(600)
        except asyncio.CancelledError:
            note("swallowed")


@task
async def segfaults(after="."):
    note("start")
    say("began")
    await until(after)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)


@task
async def ignores_children():
    note("start")
    while True:
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        await asyncio.sleep(0)


@task
async def exits_once(after):
    await until(after)
    if current_run().attempt == 1:
        os._exit(9)
