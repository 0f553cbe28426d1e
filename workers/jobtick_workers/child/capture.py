"""The child's end of output capture. Its supervisor reads the pipe, so a task that holds the GIL blocks nothing."""

import ctypes
import logging
import os
import select
import sys

from jobtick_workers.shared_state import Board

_flush_c_streams = ctypes.CDLL(None).fflush


def flush_streams() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__):
        try:  # noqa: SIM105 - this runs for every attempt, and `suppress` is several times slower
            stream.flush()  # type: ignore[union-attr]
        except (OSError, ValueError, AttributeError):
            pass
    _flush_c_streams(None)


class Capture:
    """Points this process's standard streams and its logging at the pipe."""

    def __init__(self, board: Board, pipe: tuple[int, int], control: int) -> None:
        self._board = board
        self._control = control
        self._writer = pipe[1]
        self._unread = select.poll()
        self._unread.register(pipe[0], select.POLLIN)
        nothing = os.open(os.devnull, os.O_RDONLY)
        os.dup2(nothing, 0)
        os.close(nothing)
        self._point_streams()

        root = logging.getLogger()
        if not root.handlers:
            root.setLevel(logging.INFO)
        standard = (sys.__stdout__, sys.__stderr__)
        if not any(getattr(handler, "stream", None) in standard for handler in root.handlers):
            handler = logging.StreamHandler(sys.__stderr__)
            handler.setFormatter(logging.Formatter("%(levelname)s %(name)s: %(message)s"))
            root.addHandler(handler)

    def collect(self) -> str:
        """What this attempt has printed. Most print nothing, and then the supervisor is not asked."""
        flush_streams()
        if sys.stdout.closed or sys.stderr.closed:
            self._point_streams()
        # In this order, since the supervisor raises the flag before it reads.
        if not self._unread.poll(0) and not self._board.has_output:
            return ""
        os.write(self._control, b"?")
        while (reply := os.read(self._control, 1)) != b"=":
            if not reply:
                return ""
        return self._board.get_output()

    def _point_streams(self) -> None:
        os.dup2(self._writer, 1)
        os.dup2(self._writer, 2)
        sys.stdout, sys.stderr = (
            open(number, "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False)  # noqa: SIM115
            for number in (1, 2)
        )
