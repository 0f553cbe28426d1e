from contextlib import ExitStack

import pytest

from jobtick.runtime.embedded import EmbeddedServer


@pytest.fixture
def start_server(tmp_path_factory):
    """Start one more server, with these options."""
    with ExitStack() as servers:
        yield lambda *options: servers.enter_context(
            EmbeddedServer(tmp_path_factory.mktemp("server"), options=[str(each) for each in options])
        )
