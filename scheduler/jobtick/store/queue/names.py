"""A queue's name belongs to one prefix on a server. See names.lua."""

from collections.abc import Sequence

from jobtick.store.scripts import Call, Operation


def claim(queues: Sequence[str]) -> Operation[None]:
    yield Call("queue/claim_names", {"queues": queues})
