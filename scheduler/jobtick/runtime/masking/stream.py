"""Masks known values in output as it arrives, wherever the reads happen to cut it."""

from functools import lru_cache

from jobtick.runtime.masking import known
from jobtick.runtime.masking.known import Secrets
from jobtick.runtime.masking.patterns import MASK


class MaskedStream:
    """It holds back only bytes that may turn out to be the start of a secret."""

    def __init__(self) -> None:
        self._spelled: frozenset[bytes] = frozenset()
        self._held = b"\n"  # after the byte before them, which tells whether they start a word
        self._done = 1  # how many of those bytes have been shown, or masked

    def add(self, data: bytes, secrets: Secrets) -> bytes:
        """Answers what can be shown so far, without these secrets or this process's own."""
        self._spelled, data = _encoded(known.own(), secrets), self._held + data
        return self._release(
            data, min((_last_start(each, data) for each in self._spelled), default=len(data))
        )

    def end(self) -> bytes:
        """The output may have been cut off in the middle of a secret."""
        if len(self._held) <= known.SHORTEST_ANYWHERE:
            return self._release(self._held, len(self._held))
        masked, self._held, self._done = self._done > 1, b"\n", 1
        return b"" if masked else MASK.encode()

    def _release(self, data: bytes, hold: int) -> bytes:
        shown, reached = bytearray(), self._done
        for start, end in sorted(span for span in known.find(self._spelled, data) if 0 < span[0] < hold):
            if start >= reached:
                shown += data[reached:start] + MASK.encode()
            reached = max(reached, end)
        self._held, self._done = data[hold - 1 :], max(reached - hold, 0) + 1
        return bytes(shown) + data[reached:hold]


@lru_cache(maxsize=256)
def _encoded(own: Secrets, others: Secrets) -> frozenset[bytes]:
    spelled = known.spellings(own) | known.spellings(others)
    return frozenset(each.encode(errors="replace") for each in spelled)


def _last_start(secret: bytes, data: bytes) -> int:
    """Where the data's longest ending that begins the secret starts, or else the data's length."""
    at, view = data.find(secret[0], max(len(data) - len(secret), 1)), memoryview(data)
    while at >= 0 and not secret.startswith(view[at:]):
        at = data.find(secret[0], at + 1)
    return len(data) if at < 0 else at
