"""How a ticker, a worker or a watchdog notices that Redis has lost data. See marks.lua."""

from typing import Any, NamedTuple, TypeVar

from jobtick.errors import StoreError
from jobtick.store.scripts import Call, Operation, present

T = TypeVar("T")


class Marked(NamedTuple):
    """What the name of a mark says of its process."""

    role: str
    patience: int
    name: str

    @classmethod
    def parse(cls, text: str) -> "Marked":
        role, patience, name = text.split(" ", 2)
        return cls(role, int(patience), name)


class Mark:
    """The last mark that a process has had confirmed. Writes that no replica had may go without anything being lost."""

    def __init__(self) -> None:
        self.name = ""
        self.at = 0
        self.loss = 0  # the id of the latest loss that it knows of
        self.losses = 0  # how many it has lived through
        self.seen: int | None = None  # for a ticker, when it last saw the data that its copy is of

    def fields(self) -> dict[str, Any]:
        return present(name=self.name, at=self.at, loss=self.loss, seen=self.seen)

    def send_with(self, operation: Operation[T]) -> Operation[T]:
        """The same operation. Each of its calls that reports a process alive checks the mark and moves it on."""
        answer: Any = None
        while True:
            try:
                request = (
                    operation.throw(answer) if isinstance(answer, StoreError) else operation.send(answer)
                )
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            try:
                reporting = isinstance(request, Call) and "process" in request.request
                answer = (yield from self._report(request)) if reporting else (yield request)
            except StoreError as error:
                answer = error

    def _report(self, call: Any) -> Operation[Any]:
        self.name = "{role} {patience} {name}".format_map(call.request["process"])
        answer = yield call._replace(request={**call.request, "mark": self.fields()})
        if "mark" in answer and not answer.get("unconfirmed"):
            self.losses += bool(self.at) and answer["mark"]["loss"] > self.loss
            self.at, self.loss = answer["mark"]["at"], answer["mark"]["loss"]
        return answer
