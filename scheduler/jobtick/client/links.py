"""The link that a client uses for a call, which depends on its surroundings if it has no URL of its own."""

import sys
from collections.abc import Callable
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

from jobtick.runtime.surroundings import Place, surroundings
from jobtick.store.connection.address import choose_prefix

L = TypeVar("L")


class Links(Generic[L]):
    def __init__(self, make: Callable[[Any, str], L], server: Any, prefix: str | None) -> None:
        if "_pytest" in sys.modules and not surroundings.stand_in:
            from jobtick.runtime.stand_in import guard_conftest

            guard_conftest()
        self._make, self._server = make, server or None
        self._given_prefix, self._prefix = prefix, choose_prefix(prefix)
        self._follows_tests = surroundings.is_ambient(server)
        self._own: L | None = None
        self._elsewhere: WeakKeyDictionary[Place, L] = WeakKeyDictionary()
        self.current()  # a bad URL is refused at once

    def current(self) -> L:
        place = surroundings.worker() if self._server is None else None
        if place := place or (surroundings.test() if self._follows_tests else None):
            prefix = self._given_prefix or place.prefix or self._prefix
            return self._elsewhere.get(place) or self._elsewhere.setdefault(
                place, self._make(place.server, prefix)
            )
        self._own = self._own or self._make(self._server, self._prefix)
        return self._own

    def all(self) -> list[L]:
        return [*self._elsewhere.values(), *filter(None, [self._own])]
