"""One attempt, of a task or a command, in this process."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext

from jobtick.model.registry import registry
from jobtick.model.run import CurrentRun
from jobtick.model.schedule import Schedule
from jobtick.store.attempts import Outcome
from jobtick_workers.executor.command import run_command
from jobtick_workers.executor.tasks import Caller, find_task, outcome_of
from jobtick_workers.groups import Guard


class Stopped(BaseException):
    """Raised in a task that is being stopped, so that its `finally` blocks run. Catching it changes nothing."""


class CommandError(Exception):
    """Shows a command's failure to the hooks around its attempt."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.error)
        self.outcome = outcome


class Performer:
    """`stoppable(group)` surrounds the part of an attempt that may be cut short; a task's group is 0."""

    def __init__(self, stoppable: Callable[[int], AbstractContextManager[object]] = nullcontext) -> None:
        self.caller = Caller()
        self.guard = Guard()
        self._stoppable = stoppable

    def perform(self, schedule: Schedule, run: CurrentRun) -> tuple[Outcome, BaseException | None]:
        """The outcome, and the exception behind it if there was one."""
        try:
            self.call(schedule, run)
        except CommandError as error:
            return error.outcome, error
        except BaseException as error:
            # The traceback of a stopped task shows where it hung. A stopped command's would show only us.
            silent = isinstance(error, Stopped) and schedule.command is not None
            return Outcome("interrupted") if silent else outcome_of(error), error
        return Outcome("succeeded", exit_code=None if schedule.command is None else 0), None

    def call(
        self, schedule: Schedule, run: CurrentRun, function: Callable[..., object] | None = None
    ) -> object:
        registry.current = run
        try:
            if not registry.around:
                return self._work(schedule, run, function)
            raised = None
            with ExitStack() as hooks:
                for hook in registry.around:
                    hooks.enter_context(hook(run))
                try:
                    return self._work(schedule, run, function)
                except BaseException as error:
                    raised = error
                    raise
            raise raised  # a hook may see an error, but it cannot turn it into a success
        finally:
            registry.current = None

    def close(self) -> None:
        self.guard.close()
        self.caller.close()

    def _work(self, schedule: Schedule, run: CurrentRun, function: Callable[..., object] | None) -> object:
        if schedule.task is not None:
            with self._stoppable(0):
                return self.caller.call_task(
                    function or find_task(schedule.task), schedule.args, schedule.kwargs
                )
        outcome = run_command(schedule, run, self.guard, self._stoppable)
        if outcome.result != "succeeded":
            raise CommandError(outcome)
        return None
