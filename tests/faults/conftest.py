from contextlib import ExitStack

import pytest

from jobtick.runtime.embedded import EmbeddedServer
from support.reused_server import kill


@pytest.fixture
def start_server(tmp_path_factory):
    """Start one more server, with these options."""
    with ExitStack() as servers:

        def start(*options):
            server = EmbeddedServer(
                tmp_path_factory.mktemp("server"), options=[str(each) for each in options]
            )
            servers.enter_context(server)
            servers.callback(kill, server)  # a master that is asked to stop waits for its replica
            return server

        yield start
