"""Follows the child that delivers the application's outboxes."""

from jobtick_workers.messages import Drained, Message
from jobtick_workers.supervisor.alone_monitor import AloneMonitor


class RelayMonitor(AloneMonitor):
    has_caught_up = False

    def _handle(self, message: Message) -> None:
        if type(message) is Drained:
            self.has_caught_up = True
        else:
            super()._handle(message)
