"""Memory that a child shares with its supervisor, for what must be seen at once or costs too much as a message."""

import ctypes
import mmap


class SharedState(ctypes.Structure):
    """With one attempt to a process, a stop is a signal to the child's whole group.

    The supervisor sets `stop_serial` and then reads `serial`; to end its work the child clears `serial` and then
    reads `stop_serial`. At least one sees the other's write, so no signal meant for one attempt reaches the next.

    The child marks a prefetched run as reached, and then starts it only if its batch has time left. So once that time
    has passed, a run that is not marked never starts.
    """

    _fields_ = (
        # Written by the child.
        ("serial", ctypes.c_int64),  # of its only piece of work, or 0
        ("cancelling", ctypes.c_bool),  # it has asked its loop to cancel that work
        ("pulse", ctypes.c_double),  # when a shared process last ran Python code
        ("reached", ctypes.c_int64),  # the latest prefetched run that it may have started: its batch and lane
        # Written by the supervisor.
        ("stop_serial", ctypes.c_int64),
        ("drain", ctypes.c_bool),
        ("has_output", ctypes.c_bool),
    )

    def reach(self, batch: int, lane: int) -> None:
        self.reached = batch << 16 | lane

    def has_reached(self, batch: int, lane: int) -> bool:
        return bool(self.reached >= batch << 16 | lane)

    @classmethod
    def create(cls) -> "SharedState":
        return cls.from_buffer(mmap.mmap(-1, ctypes.sizeof(cls)))
