"""What tracing libraries are told of an `enqueue` or a step, and what they send along with its runs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jobtick.model.enqueue_request import EnqueueRequest
    from jobtick.model.run import Run

# The headers of each library, by its name. They are kept with a run, and are no part of its definition.
Trace = dict[str, dict[str, str]]
# The longest header that is carried, in characters. Baggage can grow far beyond it.
MAX_HEADER = 1024


@dataclass
class Sending:
    requests: "Sequence[EnqueueRequest]"
    prefix: str
    trace: Trace = field(default_factory=dict)
    runs: "list[Run]" = field(default_factory=list)  # once they are stored

    @property
    def queue(self) -> str | None:
        """If all go to one."""
        queues = {request.work.queue or self.prefix for request in self.requests}
        return queues.pop() if len(queues) == 1 else None

    @property
    def task(self) -> str | None:
        """If all are of one."""
        tasks = {request.work.id for request in self.requests}
        return tasks.pop() if len(tasks) == 1 else None

    def carry(self, library: str, headers: dict[str, str]) -> None:
        if fit := {
            name: text for name, text in headers.items() if len(text) <= MAX_HEADER and text.isascii()
        }:
            self.trace[library] = fit


around_sending: list[Callable[[Sending], AbstractContextManager[object]]] = []
around_step: list[Callable[[str], AbstractContextManager[object]]] = []


@contextmanager
def in_step(name: str) -> Iterator[None]:
    with ExitStack() as hooks:
        for hook in around_step:
            hooks.enter_context(hook(name))
        yield


def sending(requests: "Sequence[EnqueueRequest]", prefix: str) -> AbstractContextManager[Sending]:
    message = Sending(requests, prefix)
    return _with_hooks(message) if around_sending and requests else nullcontext(message)


@contextmanager
def _with_hooks(message: Sending) -> Iterator[Sending]:
    with ExitStack() as hooks:
        for hook in around_sending:
            hooks.enter_context(hook(message))
        yield message
