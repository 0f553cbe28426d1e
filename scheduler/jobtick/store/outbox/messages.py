"""What a row of an outbox says, as JSON. A row may be delivered by a later release than the one that wrote it."""

from datetime import timedelta
from hashlib import sha256

import msgspec

from jobtick.model import parameters
from jobtick.model.enqueue_request import EnqueueRequest
from jobtick.model.parameters import Parameters
from jobtick.model.registry import registry
from jobtick.model.schedule import Schedule
from jobtick.model.tracing import Trace, sending
from jobtick.model.values import check_name
from jobtick.store import definitions
from jobtick.store.monitoring.audit import new_call
from jobtick.timing.durations import to_millis
from jobtick.timing.instants import from_ms, to_ms


class _Message(msgspec.Struct, tag=str.lower, tag_field="do", omit_defaults=True, forbid_unknown_fields=True):
    """One with a field that this release lacks is refused, and so waits for a release that has it."""

    id: str  # of the task or the schedule

    @property
    def subject(self) -> str | None:
        """Messages that share one arrive in the order of their rows."""
        return _digest("schedule", self.id)


class Enqueue(_Message):
    definition: str
    delay: int = 0  # in ms, from the call
    at: int | None = None
    deadline: int | None = None
    key: str | None = None
    replace: bool = False
    trace: Trace | None = None
    maker: str | None = None
    parameters: dict[str, Parameters] = {}

    @classmethod
    def of(cls, request: EnqueueRequest, prefix: str) -> "Enqueue":
        work, maker = request.work, request.key and registry.find_run()
        with sending([request], prefix) as sent:
            return cls(
                work.id,
                definitions.encode_enqueued(work)[0],
                to_millis(request.delay) if request.delay else 0,
                to_ms(request.at) if request.at else None,
                to_millis(request.deadline) if request.deadline else None,
                request.key,
                request.replace,
                sent.trace or None,
                maker.id if maker else None,
                parameters.of([work.id]),
            )

    @property
    def subject(self) -> str | None:
        return _digest("key", self.id, self.key) if self.key and self.replace else None

    def request(self, age: int, now: int) -> EnqueueRequest:
        """Its delay and its deadline count from the call, which was `age` ms before `now`."""
        due = now - age + self.delay if self.at is None else max(self.at, now - age)
        deadline = None if self.deadline is None else (self.deadline - max(now - due, 0) or -1)
        return EnqueueRequest(
            definitions.decode_work(self.id, self.definition),
            timedelta(milliseconds=due - now) if self.at is None and due > now else None,
            None if self.at is None else from_ms(self.at),
            None if deadline is None else timedelta(milliseconds=deadline),
            self.key,
            self.replace,
        )


class Upsert(_Message):
    definition: str
    actor: str
    paused: bool = False
    parameters: dict[str, Parameters] = {}

    @classmethod
    def of(cls, schedule: Schedule) -> "Upsert":
        named = parameters.of([schedule.task or schedule.id])
        return cls(schedule.id, definitions.encode(schedule)[0], new_call()["actor"], schedule.paused, named)

    def schedule(self) -> Schedule:
        return definitions.decode_definition(self.id, self.definition, self.paused)


class Remove(_Message):
    actor: str

    @classmethod
    def of(cls, id: str) -> "Remove":
        return cls(check_name(id, "id"), new_call()["actor"])


Message = Enqueue | Upsert | Remove
decode = msgspec.json.Decoder(Message).decode


def encode(message: Message) -> str:
    return msgspec.json.encode(message).decode()


def _digest(*words: str) -> str:
    return sha256("\n".join(words).encode()).hexdigest()[:32]
