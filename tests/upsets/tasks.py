"""Tasks that treat their process as their own."""

import asyncio
import contextlib
import io
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sample_tasks import note

from jobtick import current_run, task
from support.processes import alive

HOME = Path.cwd()


def pass_gate(gate):
    while not (HOME / gate).exists():
        time.sleep(0.01)


def cancel_the_other_tasks():
    for other in asyncio.all_tasks() - {asyncio.current_task()}:
        other.cancel()


def send_output_nowhere():
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 1)
        os.dup2(nowhere.fileno(), 2)


def enter_a_folder_and_remove_it():
    os.mkdir("scratch")
    os.chdir("scratch")
    os.rmdir("../scratch")


def fork_and_return_twice():
    if pid := os.fork():
        os.waitpid(pid, 0)


TAMPERINGS = {
    "closes stdout": lambda: (sys.stdout.close(), sys.stderr.close()),
    "replaces stdout": lambda: (setattr(sys, "stdout", io.StringIO()), setattr(sys, "stderr", None)),
    "rewraps stdout": lambda: setattr(sys, "stdout", io.TextIOWrapper(sys.stdout.detach())),
    "reconfigures stdout": lambda: sys.stdout.reconfigure(encoding="ascii", write_through=False),
    "closes descriptors 0 to 2": lambda: os.closerange(0, 3),
    "closes all descriptors": lambda: os.closerange(3, 1024),
    "redirects descriptors": send_output_nowhere,
    "unblocks its output": lambda: os.set_blocking(1, False),
    "ignores SIGCHLD": lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN),
    "ignores SIGTERM": lambda: signal.signal(signal.SIGTERM, signal.SIG_IGN),
    "handles SIGTERM": lambda: asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, print),
    "blocks SIGTERM": lambda: signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM}),
    "leaves an alarm": lambda: signal.alarm(1),
    "changes the umask": lambda: os.umask(0o777),
    "changes folder": lambda: os.chdir("/"),
    "removes its folder": enter_a_folder_and_remove_it,
    "sets a socket timeout": lambda: socket.setdefaulttimeout(0.001),
    "stops the loop": lambda: asyncio.get_running_loop().stop(),
    "closes the loop": lambda: asyncio.get_event_loop().close(),
    "runs a loop of its own": lambda: asyncio.run(asyncio.sleep(0)),
    "cancels the other tasks": cancel_the_other_tasks,
    "forks": fork_and_return_twice,
    "reopens stdout": lambda: setattr(sys, "stdout", os.fdopen(sys.stdout.fileno(), "w")),
}


@task
def tamper(how):
    note("tamper", how=how)
    TAMPERINGS[how]()


@task
async def tamper_async(how):
    tamper(how)
    await asyncio.sleep(0)


@task
def behaves_like_a_script():
    os.environ["TENANT"] = "acme"
    logging.basicConfig(level=logging.INFO, force=True)
    sys.stdout.reconfigure(line_buffering=True)
    sys.stdout = io.TextIOWrapper(sys.stdout.buffer, "utf-8", line_buffering=True)
    with sys.stderr as stream:
        print(isinstance(stream, io.TextIOWrapper), file=stream)
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: None)
        signal.alarm(60)
        with contextlib.chdir("/"):
            asyncio.run(asyncio.sleep(0))
        signal.alarm(0)
    print("done")


@task
def inspects():
    status = subprocess.run(["sh", "-c", "exit 3"]).returncode
    Path(current_run().id).touch()
    writable = bool(Path(current_run().id).stat().st_mode & 0o200)
    print(f"café home={Path.cwd() == HOME} status={status} writable={writable}")
    print("on stderr", file=sys.stderr)


@task
async def inspects_async():
    await asyncio.to_thread(print, "on a thread")
    logging.getLogger("app").info("logged")


@task
async def gated_async(gate="gate"):
    note("start")
    try:
        while not (HOME / gate).exists():
            await asyncio.sleep(0.01)  # the line that waits
    finally:
        await asyncio.sleep(0.01)
        note("end")
    print("through the gate")


@task
def says(text):
    note("start")
    print(text)


class NoAttributesError(Exception):
    def __getattr__(self, name):
        raise KeyError(name)


class NoTextError(Exception):
    def __str__(self):
        raise ValueError("no text")

    __repr__ = __str__


class NoTruthError(Exception):
    def __bool__(self):
        raise ValueError("ambiguous")


class NoClassError(Exception):
    def __getattribute__(self, name):
        raise KeyError(name)


class EmptyError(Exception):
    def __len__(self):
        return 0


ERRORS = {
    "NoAttributesError": NoAttributesError,
    "NoTextError": NoTextError,
    "NoTruthError": NoTruthError,
    "NoClassError": NoClassError,
    "EmptyError": EmptyError,
    "OSError": lambda: OSError("no file \udcff\ud800\x00"),
    "ValueError": lambda: ValueError("x" * 1_000_000),
    "SystemExit": lambda: SystemExit("bad \udcff"),
    "KeyboardInterrupt": KeyboardInterrupt,
    "GeneratorExit": GeneratorExit,
    "ExceptionGroup": lambda: ExceptionGroup("several", [NoAttributesError(), NoTextError()]),
}


@task
def raises(name):
    raise ERRORS[name]()


@task
async def raises_async(name):
    await asyncio.sleep(0)
    raises(name)


@task
def sets_a_variable():
    os.environ["TENANT"] = "acme"


@task
def moves_and_sets_a_variable():
    os.chdir("/")
    sets_a_variable()


@task
def reads_the_variable():
    print(Path.cwd(), os.environ.get("TENANT"))


@task
def starts_a_program_and_raises(script):
    earlier = Path("programs").read_text().split()
    note("start", alive=[pid for pid in earlier if alive(int(pid))])
    program = subprocess.Popen(["sh", "-c", script], stdout=subprocess.PIPE)
    with open("programs", "ab") as file:
        file.write(program.stdout.readline())
    if script.endswith("&"):
        program.wait()
    raise RuntimeError("after starting it")


_requests = None


async def _serve(requests):
    while True:
        (await requests.get()).set_result(None)


@task
async def uses_a_lazy_pool():
    global _requests, _server
    if _requests is None:
        _requests = asyncio.Queue()
        _server = asyncio.create_task(_serve(_requests))
    _requests.put_nowait(answer := asyncio.get_running_loop().create_future())
    await answer


_pool = ThreadPoolExecutor(1)


def _speak_late(name):
    pass_gate(f"{name}.go")
    print("from what was left behind")
    logging.getLogger("app").warning("from what was left behind")
    try:
        run = current_run().id
    except Exception:
        run = None
    (HOME / f"{name}.part").write_text(str(run))
    (HOME / f"{name}.part").rename(HOME / f"{name}.done")


@task
def leaves_behind(what):
    if what == "thread":
        threading.Thread(target=_speak_late, args=[what]).start()
    elif what == "pool":
        _pool.submit(_speak_late, what)
    else:
        threading.Thread(target=_start_a_thread_late, args=[what]).start()


def _start_a_thread_late(what):
    pass_gate(f"{what}.go")
    threading.Timer(0, _speak_late, [what]).start()


@task
def lets_it_speak(what):
    (HOME / f"{what}.go").touch()
    pass_gate(f"{what}.done")
    _pool.submit(print, "its own").result()


@task
def floods_the_log(lines):
    for _ in range(lines):
        print("x" * 1000)
    note("flooded")


@task
def trickles():
    print("x" * 100_000)
    for number in range(4):
        pass_gate(f"gate-{number}")
        print(f"line {number}".ljust(99, "."))
    pass_gate("gate")
