"""Keeps the start and the end of what an attempt prints, in bounded memory."""

import codecs
from typing import NamedTuple

from jobtick.runtime.masking.known import Secrets
from jobtick.runtime.masking.stream import MaskedStream

HEAD = 16 * 1024
TAIL = 48 * 1024
# After this many pieces, or a tail's worth of them, the whole is sent in their place.
_MOST_PIECES = 1000


class News(NamedTuple):
    text: str
    whole: bool  # it replaces what was sent before


class Output:
    def __init__(self) -> None:
        self._head = bytearray()
        self._tail = bytearray()
        self.size = 0
        self._sent = self._sent_whole = self._pieces = 0

    def add(self, data: bytes) -> None:
        self.size += len(data)
        room = HEAD - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[:-TAIL]

    def text(self) -> str:
        return _as_text(self._kept(), final=True)

    def news(self) -> News | None:
        """What has come since the last call, short of a character that has come only in part."""
        if self._sent == self.size:
            return None
        whole = not self._sent or self.size - self._sent_whole > TAIL or self._pieces == _MOST_PIECES
        data = self._kept() if whole else self._kept()[self._sent - self.size :]
        text = _as_text(data, final=False)
        self._sent = self.size - (len(data) - len(text.encode()))
        if whole:
            self._sent_whole, self._pieces = self._sent, 0
        self._pieces += bool(text)
        return News(text, whole) if text else None

    def forget_sent(self) -> None:
        self._sent = 0

    def _kept(self) -> bytearray:
        cut = self.size - len(self._head) - len(self._tail)
        return self._head + (f"\n[... {cut:,} bytes left out ...]\n".encode() if cut else b"") + self._tail


class MaskedOutput(Output):
    """Secrets are masked before anything is kept, so that no cut and no piece can hold part of one."""

    def __init__(self) -> None:
        super().__init__()
        self._stream = MaskedStream()

    def write(self, data: bytes, secrets: Secrets) -> bytes:
        """Answers what was kept."""
        self.add(data := self._stream.add(data, secrets))
        return data

    def end(self) -> bytes:
        """Keeps and answers what was held back."""
        self.add(data := self._stream.end())
        return data


def _as_text(data: bytearray, final: bool) -> str:
    """Each byte that is not UTF-8 becomes a question mark, so that binary output takes no more room."""
    return codecs.utf_8_decode(data, "surrogateescape", final)[0].encode(errors="replace").decode()
