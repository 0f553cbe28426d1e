"""Tells a trickle, in which each thing is dealt with at once, from a flood, which is cheaper to take in batches."""

import time

# More than this many in this many seconds are a flood.
_MANY, _SPAN = 30, 0.1
# And so many are a torrent, which would fill a pipe between two batches.
_VERY_MANY = 1000


class Pace:
    def __init__(self) -> None:
        self._count = 0
        self._since = self._flood_until = self._torrent_until = 0.0

    @property
    def flooding(self) -> bool:
        return time.monotonic() < self._flood_until

    @property
    def torrential(self) -> bool:
        return time.monotonic() < self._torrent_until

    def note(self, count: int) -> None:
        now = time.monotonic()
        if now > self._since + _SPAN:
            self._count, self._since = 0, now
        self._count += count
        if self._count > _MANY:
            self._flood_until = now + _SPAN
        if self._count > _VERY_MANY:
            self._torrent_until = now + _SPAN
