"""Memory that a child shares with its supervisor, so that a run costs no message between them.

The supervisor can read it while the child is stuck in C code, and after the child has died.
"""

import ctypes
import mmap
from typing import NamedTuple

from jobtick_workers import output


class Underway(NamedTuple):
    serial: int
    attempt: tuple[str, int]
    taken_at: float  # times are from time.monotonic
    deadline: float  # 0 for none
    timeout: float
    locked: bool


class Board(ctypes.Structure):
    """`serial` rises by one as each attempt begins and ends, so it is odd while one runs.

    To stop an attempt the supervisor sets `stop_serial` and then reads `serial`; to end one the child raises
    `serial` and then reads `stop_serial`. At least one sees the other's write, so no signal that was meant for
    one attempt can reach the next.
    """

    _fields_ = (
        # Written by the child.
        ("serial", ctypes.c_int64),
        ("ready", ctypes.c_bool),
        ("run", ctypes.c_char * 200),
        ("attempt", ctypes.c_int64),
        ("taken_at", ctypes.c_double),
        ("deadline", ctypes.c_double),
        ("timeout", ctypes.c_double),
        ("locked", ctypes.c_bool),
        ("command_group", ctypes.c_int64),
        # Written by the supervisor.
        ("stop_serial", ctypes.c_int64),
        ("drain", ctypes.c_bool),
        ("has_output", ctypes.c_bool),
        ("output_size", ctypes.c_int64),
        ("output", ctypes.c_ubyte * output.MOST),
    )

    @classmethod
    def shared(cls) -> "Board":
        return cls.from_buffer(mmap.mmap(-1, ctypes.sizeof(cls)))

    def underway(self) -> Underway | None:
        serial = self.serial
        seen = Underway(
            serial, (self.run.decode(), self.attempt), self.taken_at, self.deadline, self.timeout, self.locked
        )
        return seen if serial % 2 and serial == self.serial else None

    def put_output(self, text: str) -> None:
        data = text.encode()
        ctypes.memmove(self.output, data, len(data))
        self.output_size = len(data)

    def get_output(self) -> str:
        return ctypes.string_at(self.output, self.output_size).decode()
