import textwrap

import pytest

from support.proxy import Proxy


@pytest.fixture(params=[1, 20], ids=["alone", "shared"])
def per_process(request):
    return request.param


@pytest.fixture
def app(tmp_path):
    """Write the module `app` in the worker's folder, and give the options that import it."""

    def app(source):
        (tmp_path / "app.py").write_text(textwrap.dedent(source))
        return "--import", "app"

    return app


@pytest.fixture
def start(worker, per_process):
    """Start a worker of the kind under test, which knows this folder's tasks too."""

    def start(*args, **options):
        return worker("--import", "upsets.tasks", "--per-process", per_process, *args, **options)

    return start


@pytest.fixture
def proxy(url):
    with Proxy(url) as proxy:
        yield proxy
