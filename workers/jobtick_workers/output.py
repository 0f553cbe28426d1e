"""Keeps the start and the end of what an attempt prints, in bounded memory."""

HEAD = 16 * 1024
TAIL = 48 * 1024
# The most that `text` gives, in bytes, with the line that marks a cut.
MOST = HEAD + TAIL + 100


class Output:
    def __init__(self) -> None:
        self._head = bytearray()
        self._tail = bytearray()
        self.size = 0

    def add(self, data: bytes) -> None:
        self.size += len(data)
        room = HEAD - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[:-TAIL]

    def text(self) -> str:
        """Each byte that is not UTF-8 becomes a question mark, so that binary output takes no more room."""
        cut = self.size - len(self._head) - len(self._tail)
        marker = f"\n[... {cut:,} bytes left out ...]\n".encode() if cut else b""
        return (
            (self._head + marker + self._tail)
            .decode(errors="surrogateescape")
            .encode(errors="replace")
            .decode()
        )
