"""The steps of a long run as its history shows them, their bounds, and what a gather gives back."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple, SupportsIndex

from jobtick.errors import StateError

MOST_STEPS = 1000
MOST_STEP_BYTES = 1024 * 1024  # for all of a run's results
MOST_CURSOR_BYTES = 2048
LONGEST_SLEEP = timedelta(days=366)
# For one gather.
MOST_CHILDREN = 100_000
MOST_GATHERED_BYTES = 16 * 1024 * 1024
MOST_LEVELS = 10

StepKind = Literal["step", "sleep", "gather"]
StepState = Literal["running", "waiting", "succeeded", "failed", "interrupted"]
# Where a child stands for its parent. It is active until it has ended, and again while it is retried.
Standing = Literal["active", "succeeded", "skipped", "dismissed", "failed", "cancelled"]
UNDONE: tuple[Standing, ...] = ("failed", "cancelled")


@dataclass(frozen=True, kw_only=True)
class Step:
    """A call of `step`, `sleep` or `gather`. One is "interrupted" if its attempt or its run ended before it did.

    For a gather, `children` counts them by how they stand. For a sleep, `wakes_at` is its end.
    """

    name: str
    kind: StepKind
    state: StepState
    started_at: datetime
    finished_at: datetime | None
    wakes_at: datetime | None = None
    children: Mapping[Standing, int] = field(default_factory=dict, hash=False)


class Unknown(NamedTuple):
    """In place of a child's result that was not kept, or cannot be read."""

    message: str


class PartlyKnown(list[Any]):
    """The results of a gather, some of which raise when they are read."""

    def __getitem__(self, index: SupportsIndex | slice) -> Any:
        found = super().__getitem__(index)
        return PartlyKnown(found) if isinstance(index, slice) else _known(found)

    def __iter__(self) -> Iterator[Any]:
        return map(_known, super().__iter__())

    def __reversed__(self) -> Iterator[Any]:
        return map(_known, super().__reversed__())

    def pop(self, index: SupportsIndex = -1) -> Any:
        return _known(super().pop(index))


def _known(result: Any) -> Any:
    if type(result) is Unknown:
        raise StateError(result.message)
    return result
