"""A child's life, from just after the fork to its exit."""

import asyncio
import atexit
import faulthandler
import gc
import logging
import os
import signal
import weakref
from contextvars import copy_context
from functools import partial

from jobtick.model.registry import registry
from jobtick.runtime.surroundings import Place, surroundings
from jobtick_workers.child import capture
from jobtick_workers.child.alone import AloneRunner
from jobtick_workers.child.attribution import attribute_to_work
from jobtick_workers.child.channel import Channel
from jobtick_workers.child.dispatcher import Dispatcher
from jobtick_workers.child.runner import BaseRunner
from jobtick_workers.child.shared import SharedRunner
from jobtick_workers.executor.endings import describe
from jobtick_workers.executor.executor import Executor
from jobtick_workers.executor.hooks import call_hook
from jobtick_workers.executor.work import RunningWork
from jobtick_workers.messages import Exiting, Ready
from jobtick_workers.settings import Settings

_LEVELS = (
    (logging.CRITICAL, "critical"),
    (logging.ERROR, "error"),
    (logging.WARNING, "warning"),
    (logging.INFO, "info"),
)


def live(name: str, settings: Settings, channel: Channel, isolated: bool) -> int:
    """Answers the exit status."""
    gc.freeze()  # or each full collection would go through all that the supervisor has imported
    surroundings.process = Place(settings.server, settings.prefix)
    capture.Routing.unclaimed = unclaimed = RunningWork(sink=partial(channel.send_output, 0))
    try:
        _take_over_streams(channel, settings)
        executor = Executor(settings.per_process, lambda work, group: runner.on_command(work, group))
        runner: BaseRunner = (SharedRunner if settings.shared else AloneRunner)(settings, channel, executor)
        dispatcher = Dispatcher(name, runner, isolated)
        _start(runner)
        channel.send(Ready(), urgent=True)
        runner.serve(dispatcher.run)
        runner.tidy()
        if not channel.state.stop_serial and (count := executor.loop.finish_leftovers()):
            channel.log("tasks-cancelled", "warning", pid=os.getpid(), count=count)
        channel.send(Exiting())
        dispatcher.pinger.close()
        _stop(runner)
    except BaseException as error:
        summary, lines = describe(error)
        channel.log("child-failed", "error", pid=os.getpid(), error=summary.strip(), traceback=lines)
        return 1
    finally:
        unclaimed.flush()
        capture.flush_streams()
    return 0


def _take_over_streams(channel: Channel, settings: Settings) -> None:
    nothing = os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.close(nothing)
    for descriptor in (1, 2):
        os.dup2(channel.ends.output_writer, descriptor)
    if settings.stock:
        capture.install_streams()
    faulthandler.enable(channel.ends.output_writer, all_threads=False)


def _start(runner: BaseRunner) -> None:
    executor = runner.executor
    # These clean up, at exit, what the supervisor still uses: a temporary folder, say.
    for finalizer in list(weakref.finalize._registry):  # type: ignore[attr-defined]
        finalizer.atexit = False
    if runner.settings.stock:
        atexit._clear()  # they are the stock worker's, which goes on
    os.register_at_fork(after_in_child=_in_a_tasks_fork)
    asyncio.set_event_loop(executor.loop.get())
    _take_signals(runner)
    for hook in registry.on_start:
        call_hook(hook, executor.loop)
        runner.channel.send_secrets()
    _take_signals(runner)  # in case a hook has taken them
    _take_over_logging(runner)
    attribute_to_work()
    executor.context = copy_context()
    runner.take_baseline()


def _stop(runner: BaseRunner) -> None:
    for hook in (*registry.on_stop, *registry.on_flush):
        try:
            call_hook(hook, runner.executor.loop)
        except BaseException as error:
            runner.channel.log("hook-failed", "error", pid=os.getpid(), error=describe(error)[0].strip())
    # The flush of logging is among these, and comes last.
    atexit._run_exitfuncs()


def _take_signals(runner: BaseRunner) -> None:
    signal.signal(signal.SIGTERM, runner.on_signal)
    signal.signal(signal.SIGINT, runner.on_signal)
    signal.signal(signal.SIGURG, lambda *_: runner.executor.loop.unblock())
    if signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)


def _take_over_logging(runner: BaseRunner) -> None:
    root = logging.getLogger()
    if not root.handlers and root.level == logging.WARNING:
        root.setLevel(logging.INFO)
    logging.lastResort = logging.NullHandler()
    forward = partial(_forward, runner.channel) if runner.settings.forward_logs else None
    logging.Logger.callHandlers = capture.capturing_records(False, forward)  # type: ignore[assignment,method-assign]


def _forward(channel: Channel, work: RunningWork, record: logging.LogRecord) -> None:
    level = next((name for number, name in _LEVELS if record.levelno >= number), "debug")
    about = {"schedule": work.run.schedule_id, "run": work.run.id} if work.run else {}
    fault = record.exc_info and record.exc_info[1]
    details = {
        "message": work.masked(record.getMessage())[:8000],
        "traceback": work.masked(describe(fault)[1])[-8000:] if fault else None,
    }
    channel.log("log", level, level=level, **about, logger=record.name, **details)


def _in_a_tasks_fork() -> None:
    """Processes that a task forks, such as a multiprocessing pool's, expect SIGTERM to end them."""
    capture.Routing.on = False
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
