"""The outboxes of the application that this process has imported."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from jobtick.runtime.surroundings import surroundings

if TYPE_CHECKING:
    from jobtick.outbox.table import Table
    from jobtick.store.connection.link import Link


class Source(ABC):
    is_written = False  # by this process

    @property
    @abstractmethod
    def link(self) -> "Link": ...

    @property
    def is_open(self) -> bool:
        """Under a test, a database that it has not written to may be the real one, with rows for the real Redis."""
        return self.is_written or not surroundings.test()

    @abstractmethod
    def visit(self, work: "Callable[[Table], None]", own_thread: bool) -> None:
        """Call `work` on this thread. `own_thread` says that its connections serve nothing else."""


# Each framework adds a function.
finders: list[Callable[[], Iterable[Source]]] = []


def sources() -> list[Source]:
    return [source for find in finders for source in find()]
