"""Spans for `enqueue`, for each attempt and for each step, in OpenTelemetry's conventions for messaging."""

from collections.abc import Iterator
from contextlib import contextmanager

from jobtick import __version__
from jobtick.errors import MissingExtraError
from jobtick.model.registry import registry
from jobtick.model.run import CurrentRun
from jobtick.model.tracing import Sending, around_sending, around_step
from jobtick.runtime.masking import Masker
from jobtick_workers.executor.endings import describe, text_of
from jobtick_workers.executor.observing import Observed

try:
    from opentelemetry import context, propagate, trace
except ImportError:
    raise MissingExtraError("jobtick.opentelemetry", "opentelemetry") from None

__all__ = ["instrument"]

_LIBRARY = "otel"
# A process that is ending gets 10 s for its stop hooks.
_FLUSH_MS = 8000


class _Chosen:
    provider: trace.TracerProvider | None = None
    tracer: trace.Tracer = trace.NoOpTracer()


def instrument(tracer_provider: trace.TracerProvider | None = None) -> None:
    """Call it in every process that enqueues or works. By default it uses the global provider, even one set later.

    Calling it again only changes the provider.
    """
    if _send not in around_sending:
        around_sending.append(_send)
        around_step.append(_step)
        registry.around.insert(0, _process)  # so that the application's own hooks are inside the span
        registry.on_flush.append(_flush)
    _Chosen.provider = tracer_provider
    _Chosen.tracer = trace.get_tracer("jobtick", __version__, tracer_provider)


def _attributes(operation: str, queue: str | None, task: str | None) -> dict[str, str]:
    attributes = {
        "messaging.system": "jobtick",
        "messaging.operation.name": operation,
        "messaging.operation.type": operation,
        "messaging.destination.name": queue,
        "jobtick.task": task,
    }
    return {name: value for name, value in attributes.items() if value}


@contextmanager
def _send(sending: Sending) -> Iterator[None]:
    queue = sending.queue
    with _Chosen.tracer.start_as_current_span(
        f"send {queue}" if queue else "send",
        kind=trace.SpanKind.PRODUCER,
        attributes=_attributes("send", queue, sending.task),
        record_exception=False,
        set_status_on_exception=False,
    ) as span:
        headers: dict[str, str] = {}
        propagate.inject(headers)
        sending.carry(_LIBRARY, headers)
        if len(sending.requests) > 1:
            span.set_attribute("messaging.batch.message_count", len(sending.requests))
        try:
            yield
        except Exception as error:
            _record(span, error, _type_of(error), Masker())
            raise
        if len(sending.runs) == 1:
            span.set_attribute("messaging.message.id", sending.runs[0].id)


@contextmanager
def _process(run: CurrentRun) -> Iterator[None]:
    observed = Observed()
    # From an empty context, since the one at hand may be that of a `Runner`'s lifespan.
    sent = propagate.extract(observed.headers(_LIBRARY), context.Context())
    sender = trace.get_current_span(sent).get_span_context()
    span = _Chosen.tracer.start_span(
        f"process {observed.queue}".strip(),
        sent,
        trace.SpanKind.CONSUMER,
        {
            **_attributes("process", observed.queue, run.task),
            "messaging.message.id": run.id,
            "jobtick.schedule": run.schedule_id,
            "jobtick.attempt": run.attempt,
        },
        [trace.Link(sender)] if sender.is_valid else [],
    )
    token = context.attach(trace.set_span_in_context(span, sent))
    try:
        yield
    except BaseException as error:
        if observed.is_failure(error):
            kind = "timeout" if observed.timed_out else _type_of(error)
            _record(span, error, kind, Masker(observed.attempt.secrets))
        raise
    finally:
        span.end()
        context.detach(token)


@contextmanager
def _step(name: str) -> Iterator[None]:
    observed = Observed()
    masker = Masker(observed.attempt.secrets)
    with _Chosen.tracer.start_as_current_span(
        f"step {masker.text(name)}",
        attributes={"jobtick.step": masker.text(name), "messaging.message.id": observed.attempt.run.id},
        record_exception=False,
        set_status_on_exception=False,
    ) as span:
        try:
            yield
        except Exception as error:
            if observed.is_failure(error):
                _record(span, error, _type_of(error), Masker(observed.attempt.secrets))
            raise


def _record(span: trace.Span, error: BaseException, kind: str, masker: Masker) -> None:
    """As the SDK's `record_exception`, but masked."""
    texts = {"exception.message": text_of(error), "exception.stacktrace": describe(error)[1]}
    span.add_event("exception", {"exception.type": _type_of(error), **masker.value(texts)})
    span.set_attribute("error.type", kind)
    span.set_status(trace.StatusCode.ERROR)


def _type_of(error: BaseException) -> str:
    return f"{type(error).__module__}.{type(error).__qualname__}".removeprefix("builtins.")


def _flush() -> None:
    """Only an SDK's provider has anything to flush."""
    if flush := getattr(_Chosen.provider or trace.get_tracer_provider(), "force_flush", None):
        flush(_FLUSH_MS)
