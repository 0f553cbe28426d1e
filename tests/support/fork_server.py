"""A program that loads jobtick once, and forks whenever support/forking.py wants a script run.

Its standard input is a socket. A byte there carries a connection for one request, and the streams for a fork.
"""

import atexit
import gc
import importlib
import json
import os
import runpy
import socket
import sys
import time
from contextlib import suppress
from multiprocessing.connection import Connection

# What many commands need. None may change the program by being loaded, as `jobtick.sentry` would.
LOADED = (
    "croniter",
    "cronsim.explain",
    "difflib",
    "encodings.ascii",
    "encodings.idna",
    "jobtick.alerts.routing",
    "jobtick.cli",
    "jobtick.cli.listing",
    "jobtick.client.admin",
    "jobtick.importers.sources",
    "jobtick.model.declaring",
    "jobtick.model.encoding.decoder",
    "jobtick.model.encoding.encoder",
    "jobtick.services.ticker",
    "jobtick.services.watchdog",
    "jobtick_workers.external.host",
    "jobtick_workers.supervisor.application",
    "jobtick_workers.supervisor.supervisor",
    "oncalendar",
    "pkgutil",
    "rich.cells",
)
_statuses = {}  # by pid, since a worker's children inherit it


def load():
    gc.disable()
    for name in LOADED:
        importlib.import_module(name)
    from jobtick.store.loader import bundle

    bundle()
    gc.freeze()  # or each fork's collections would copy all of this memory
    gc.enable()


def serve():
    """Returns only in a fork, with the script and arguments that it is to run."""
    with socket.socket(fileno=os.dup(0)) as channel:
        while descriptors := socket.recv_fds(channel, 1, 4)[1]:
            caller, *streams = descriptors
            # A test that is interrupted hangs up halfway.
            with suppress(EOFError, ConnectionError), Connection(caller) as connection:
                request = json.loads(connection.recv_bytes())
                if "poll" in request:
                    ended, status = os.waitpid(request["poll"], os.WNOHANG)
                    answer(connection, os.waitstatus_to_exitcode(status) if ended else None)
                elif os.fork() == 0:
                    return begin(request, connection, streams)
            for stream in streams:
                os.close(stream)
    os._exit(0)


def answer(connection, value):
    connection.send_bytes(json.dumps(value).encode())


def begin(request, connection, streams):
    """Take on what a new process gets from its parent."""
    try:
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
            os.close(stream)
        os.setsid()
        os.chdir(request["cwd"])
        os.environ.clear()
        os.environ.update(request["env"])
        time.tzset()
        if folders := os.environ.get("PYTHONPATH"):
            sys.path[:] = dict.fromkeys([*map(os.path.abspath, folders.split(os.pathsep)), *sys.path])
        answer(connection, os.getpid())  # only now can its group be signalled
    except OSError as error:
        sys.exit(f"The fork could not begin: {error}")
    return request["argv"]


def run(argv):
    """The script ends as in any interpreter: threads are joined, and exit handlers run."""
    sys.argv[:] = argv
    sys.path.insert(0, os.path.dirname(os.path.realpath(argv[0])))
    try:
        runpy.run_path(argv[0], run_name="__main__")
    except SystemExit as end:
        if isinstance(end.code, int | None):
            _statuses[os.getpid()] = end.code or 0
        raise


def leave():
    """The last exit handler. Freeing every module would copy all the server's memory, and nothing would see it."""
    if (status := _statuses.get(os.getpid())) is not None:
        with suppress(OSError, ValueError, AttributeError):  # the interpreter then reports the stream
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)


if __name__ == "__main__":
    atexit.register(leave)
    load()
    run(serve())
