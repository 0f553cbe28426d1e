"""Steps and children in OpenTelemetry's spans."""

import pytest

from jobtick import call, current_run, task
from jobtick.model import tracing
from jobtick.model.registry import registry
from jobtick.opentelemetry import instrument
from jobtick.testing import drain


@pytest.mark.long
def test_steps_and_children_are_in_their_parents_trace(app, request):
    # The SDK cannot be imported beside the lowest API, where this module is collected too.
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    for hooks in (tracing.around_sending, tracing.around_step, registry.on_flush):
        request.addfinalizer(lambda hooks=hooks, before=hooks[:]: hooks.__setitem__(slice(None), before))
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    instrument(provider)
    child = task("child")(lambda: None)

    @task(attempts=1)
    def parent():
        current_run().step("open", int)
        current_run().gather("all", [call(child)] * 2)
        current_run().step("close", int, "x")

    app.enqueue(parent)
    drain(app)
    spans = {span.context.span_id: span for span in exporter.get_finished_spans()}

    def title(span):
        return f"{span.name.removesuffix(' jobs')} {span.attributes.get('jobtick.task', '')}".strip()

    assert [
        (title(span), span.parent and title(spans[span.parent.span_id]), span.status.is_ok)
        for span in spans.values()
    ] == [
        ("send parent", None, True),
        ("step open", "process parent", True),
        ("send child", "process parent", True),
        ("process parent", "send parent", True),
        *[("process child", "send child", True)] * 2,
        ("step close", "process parent", False),
        ("process parent", "send parent", False),
    ]
