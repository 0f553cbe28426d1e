"""Makes a project that is already set up fit for the worker's fork."""

import logging
import sys

from django.db import connections


def close_connections() -> None:
    """Processes that shared one would read each other's answers, and a pool's threads do not cross a fork."""
    for connection in connections.all(initialized_only=True):
        connection.close()
        if connection.settings_dict["OPTIONS"].get("pool") and hasattr(connection, "close_pool"):
            connection.close_pool()


def follow_streams() -> None:
    """The handlers in LOGGING were made before the worker put in the streams that give each run its own output."""
    for logger in (logging.root, *logging.root.manager.loggerDict.values()):
        for handler in getattr(logger, "handlers", ()):
            if isinstance(handler, logging.StreamHandler):
                if handler.stream is sys.__stdout__:
                    handler.setStream(sys.stdout)
                elif handler.stream is sys.__stderr__:
                    handler.setStream(sys.stderr)
