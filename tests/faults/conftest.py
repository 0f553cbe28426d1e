from contextlib import ExitStack

import pytest

from jobtick.runtime.embedded import EmbeddedServer
from support.proxy import Proxy


@pytest.fixture
def proxy(url):
    with Proxy(url) as proxy:
        yield proxy


@pytest.fixture
def start_server(tmp_path_factory):
    """Start one more server, with these options."""
    with ExitStack() as servers:
        yield lambda *options: servers.enter_context(
            EmbeddedServer(tmp_path_factory.mktemp("server"), options=[str(each) for each in options])
        )
