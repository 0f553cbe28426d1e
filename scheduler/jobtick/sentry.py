"""Reports failed attempts to Sentry, each from a scope of its own."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

from jobtick.errors import MissingExtraError
from jobtick.model.registry import registry
from jobtick.model.run import CurrentRun, Run
from jobtick.model.tracing import Sending, around_sending
from jobtick.reports.masked import secrets_of
from jobtick.runtime.masking import Masker
from jobtick.timing.instants import format_time
from jobtick_workers.executor.endings import CommandError
from jobtick_workers.executor.observing import Observed

try:
    import sentry_sdk
    from sentry_sdk.consts import DEFAULT_QUEUE_SIZE
    from sentry_sdk.integrations import Integration
    from sentry_sdk.scope import add_global_event_processor
    from sentry_sdk.serializer import serialize
    from sentry_sdk.utils import capture_internal_exceptions, event_from_exception
except ImportError:
    raise MissingExtraError("jobtick.sentry", "sentry") from None

__all__ = ["JobtickIntegration"]

# A process that is ending gets 10 s for its stop hooks.
_FLUSH_SECONDS = 8
# The SDK drops events once 100 wait to be sent, and more attempts than that can fail in the same moment.
_MOST_WAITING = 10_000
# For its first event the SDK lists the installed packages. A hundred threads that each did so would take seconds.
_capturing = threading.Lock()
# These say where an event belongs, and Sentry reads them. All its other parts are masked.
_ADDRESSING = (
    "event_id",
    "timestamp",
    "level",
    "platform",
    "environment",
    "release",
    "fingerprint",
    "sdk",
    "modules",
)


class JobtickIntegration(Integration):
    """Give it to `sentry_sdk.init` in every process that enqueues or works."""

    identifier = "jobtick"

    @staticmethod
    def setup_once() -> None:
        around_sending.append(_carry_trace)
        registry.around.insert(0, _report_errors)  # so that the application's own hooks are inside the scope
        registry.on_failure.append(_report_death)
        registry.on_flush.append(lambda: sentry_sdk.flush(_FLUSH_SECONDS))
        add_global_event_processor(_without_repeats)


def _enabled() -> bool:
    return sentry_sdk.get_client().get_integration(JobtickIntegration) is not None


def _carry_trace(sending: Sending) -> AbstractContextManager[None]:
    if _enabled():
        headers = {"sentry-trace": sentry_sdk.get_traceparent(), "baggage": sentry_sdk.get_baggage()}
        sending.carry("sentry", {name: text for name, text in headers.items() if text})
    return nullcontext()


@contextmanager
def _own_scope(
    schedule: str, run: str, task: str | None, headers: dict[str, str], secrets: Callable[[], Iterable[str]]
) -> Iterator[sentry_sdk.Scope]:
    """Every event that is sent from it is masked, the application's own too."""
    with sentry_sdk.isolation_scope() as scope:
        for each in (scope, sentry_sdk.get_current_scope()):
            each.clear_breadcrumbs()
            each.set_new_propagation_context()
            each.generate_propagation_context(headers)
            each.set_transaction_name(task or schedule, source="task")
        scope.set_tag("jobtick.schedule", schedule)
        scope.set_tag("jobtick.run", run)
        scope.add_event_processor(lambda event, hint: _masked(event, Masker(secrets())))
        yield scope


@contextmanager
def _report_errors(run: CurrentRun) -> Iterator[None]:
    if not _enabled():
        yield
        return
    observed = Observed()
    _make_room()
    with _own_scope(
        run.schedule_id, run.id, run.task, observed.headers("sentry"), lambda: observed.attempt.secrets
    ) as scope:
        facts = {
            "attempt": run.attempt,
            "scheduled_for": format_time(run.scheduled_for),
            "queue": observed.queue,
        }
        scope.set_context("jobtick", {"run": run.id, "task": run.task, **facts})
        try:
            yield
        except BaseException as error:
            if observed.is_failure(error):
                with capture_internal_exceptions(), _capturing:
                    _capture(error, run, observed.timed_out)
            raise


def _capture(error: BaseException, run: CurrentRun, timed_out: bool) -> None:
    # Version 2 of the SDK has to be given the client's options, and version 3 reads them itself.
    options: Any = (
        {"client_options": sentry_sdk.get_client().options} if sentry_sdk.VERSION.startswith("2.") else {}
    )
    event, hint = event_from_exception(error, mechanism={"type": "jobtick", "handled": False}, **options)
    if timed_out:
        event["exception"]["values"][-1] |= {"type": "Timeout", "value": f"{run.schedule_id} timed out"}
    if timed_out or type(error) is CommandError:  # their stacks do not tell one schedule from another
        event["fingerprint"] = ["jobtick", "timeout" if timed_out else "command", run.schedule_id]
    sentry_sdk.capture_event(event, hint)


def _masked(event: Any, masker: Masker) -> Any:
    """The SDK turns objects into text only after this, so a part that may hold some is turned into text first."""
    if event.get("type") == "transaction":
        return event
    parts = {name: value for name, value in event.items() if name not in _ADDRESSING}
    return {**event, **masker.value(serialize(parts))}


def _report_death(run: Run, error: BaseException | None) -> None:
    """An attempt whose process was killed could not report itself. One that was stopped in time has a traceback."""
    if error is None and _enabled() and run.attempts and not run.attempts[-1].traceback:
        with _own_scope(run.schedule_id, run.id, run.task, {}, lambda: secrets_of(vars(run))) as scope:
            scope.fingerprint = ["jobtick", "lost", run.schedule_id]
            sentry_sdk.capture_message(f"{run.schedule_id} failed: {run.attempts[-1].error}", "error")


def _make_room() -> None:
    """The transport is made before any integration is set up, so only its private queue can be changed."""
    transport: Any = sentry_sdk.get_client().transport
    with suppress(AttributeError):  # a transport of the application's own
        if transport._worker._queue.maxsize == DEFAULT_QUEUE_SIZE:
            transport._worker._queue.maxsize = _MOST_WAITING


def _without_repeats(event: Any, hint: dict[str, Any]) -> Any:
    """A `Runner` also logs a failure, as an error."""
    record = hint.get("log_record")
    repeats = record and record.name == "jobtick.worker" and getattr(record, "event", None) == "failed"
    return None if repeats and _enabled() else event
