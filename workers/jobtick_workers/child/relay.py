"""The life of the child that delivers the application's outboxes. It takes no runs, so no task can hold it up."""

import signal

from jobtick.outbox.relay import Relay
from jobtick.runtime.surroundings import Place, surroundings
from jobtick.store.connection.wakeup import wait_readable
from jobtick_workers.child.channel import Channel
from jobtick_workers.messages import Drained
from jobtick_workers.settings import Settings


def relay(settings: Settings, channel: Channel) -> int:
    """Answers the exit status. It may end at any moment, since a row that is delivered twice makes one change."""
    surroundings.process = Place(settings.server, settings.prefix)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.SIG_IGN)  # the supervisor says when to stop
    running, has_told = Relay(channel.log), False
    while not (channel.state.drain or channel.broken):
        if running.has_caught_up and not has_told:
            channel.send(Drained(), urgent=True)
            has_told = True
        if wait_readable([channel.ends.control], 60 if has_told else 0.02):
            channel.receive()
    running.close(0.2)
    return 0
