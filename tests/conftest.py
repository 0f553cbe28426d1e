"""Fixtures: a real, empty server for each test, a client on it, and the real program."""

import gc
import os
import signal
from contextlib import closing
from pathlib import Path

import pytest
from redis import Redis

from jobtick.runtime.embedded import EmbeddedServer
from jobtick.runtime.masking import known
from support.cluster import Cluster, Untagged
from support.forking import ForkServer
from support.ledger import Ledger
from support.processes import JOBTICK, Processes, environment
from support.proxy import Proxy
from support.reused_server import ReusedServer, kill
from support.rig import Rig
from support.sampling import beyond_samples
from support.store_tests import is_store_test
from support.webhook import Webhook

TESTS = Path(__file__).parent
PYTHONPATH = f"{TESTS / 'support'}{os.pathsep}{TESTS}"


def pytest_configure():
    """A shell starts a background job with these ignored, which every program that a test starts would inherit."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_addoption(parser):
    parser.addoption(
        "--cluster", action="store_true", help="use a cluster of three masters in place of a server"
    )
    parser.addoption("--fresh", action="store_true", help="start each program in a new interpreter")


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    for item in beyond_samples(items):
        item.add_marker("long")
    for item in filter(is_store_test, items):
        item.add_marker("store")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    gc.disable()  # or the collector would go through all the modules and tests again and again
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Show what a failed test's processes printed."""
    report = yield
    processes = getattr(item, "funcargs", {}).get("processes")
    if report.failed and processes:
        report.sections.append(("Output of processes", processes.report()))
    return report


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    """Keep the developer's own settings, and above all their own Redis, out of every test."""
    monkeypatch.setattr(known._Own, "secrets", known.NONE)  # this process would remember earlier tests'
    monkeypatch.setattr(known._Own, "remembered", known.NONE)
    monkeypatch.setattr(known._Own, "variables", None)
    for name in list(os.environ):
        if name in ("COLUMNS", "REDIS_URL", "RQ_KEY_PREFIX") or (
            name.startswith("JOBS_") and name != "JOBS_REDIS_SERVER"
        ):
            monkeypatch.delenv(name)


@pytest.fixture
def server(tmp_path_factory):
    """A server of the test's own, which it may stop, freeze or restart. `url` then names it."""
    with EmbeddedServer(tmp_path_factory.mktemp("server")) as server:
        yield server
        kill(server)


@pytest.fixture(scope="session")
def reused_server(tmp_path_factory):
    with closing(ReusedServer(lambda: tmp_path_factory.mktemp("server"))) as server:
        yield server


@pytest.fixture
def lent_url(reused_server):
    with reused_server.lend() as url:
        yield url


@pytest.fixture(scope="session")
def shared_cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), options=["--cluster-node-timeout", "15000"]) as cluster:
        yield cluster


@pytest.fixture
def url(request):
    """With --cluster, that of a node which does not have the prefix."""
    if not request.config.getoption("cluster"):
        own = "server" in request.fixturenames
        return request.getfixturevalue("server").url if own else request.getfixturevalue("lent_url")
    if mark := request.node.get_closest_marker("single_server"):
        pytest.skip(*mark.args)
    if {"server", "proxy"} & {*request.fixturenames}:
        pytest.skip("it needs a single server of its own")
    if {"stock_worker", "rq"} & {*request.fixturenames}:
        pytest.skip("RQ's own commands follow no redirection, and this URL leads to one")
    cluster = request.getfixturevalue("shared_cluster")
    for node in cluster.masters:
        node.redis.config_set("maxmemory", 0)
        node.redis.flushall()
    return cluster.other_than(cluster.primary_of("jobs")).url


@pytest.fixture
def redis(request, url):
    if request.config.getoption("cluster"):
        client = Untagged.from_url(request.getfixturevalue("shared_cluster").primary_of("jobs").url)
    else:
        client = Redis.from_url(url)
    with client:
        yield client


@pytest.fixture
def proxy(url):
    with Proxy(url) as proxy:
        yield proxy


@pytest.fixture
def jobs(url):
    from jobtick import Scheduler

    with Scheduler(url) as scheduler:
        yield scheduler


@pytest.fixture(scope="session")
def fork_server():
    with ForkServer(environment({"PYTHONPATH": None, "RQ_KEY_PREFIX": None})) as server:
        yield server


@pytest.fixture
def processes(request, tmp_path_factory, fork_server):
    fresh = request.config.getoption("fresh") or request.node.get_closest_marker("fresh")
    with Processes(tmp_path_factory.mktemp("output"), None if fresh else fork_server) as processes:
        yield processes


@pytest.fixture
def program_env(url):
    """Points the program at this test's server, and lets it import from tests/support."""
    return {"JOBS_REDIS_URL": url, "PYTHONPATH": PYTHONPATH}


@pytest.fixture
def spawn(program_env, processes, tmp_path):
    """Start `jobtick *args` in the background. In `env`, None unsets a name."""

    def spawn(*args, env=None):
        return processes.jobtick(*args, env={**program_env, **(env or {})}, cwd=tmp_path)

    return spawn


@pytest.fixture
def cli(program_env, processes, tmp_path):
    """Run `jobtick *args` to its end. In `env`, None unsets a name."""

    def cli(*args, env=None, input=None):
        env = {**program_env, **(env or {})}
        return processes.run(JOBTICK, *args, env=env, cwd=tmp_path, input=input or "")

    return cli


@pytest.fixture
def per_process():
    """How many attempts share each process of a `worker`. `support.kinds` has marks that change it."""
    return 1


@pytest.fixture
def worker(spawn, per_process):
    """Start a worker that knows the sample tasks, and wait until it is up."""

    def worker(*args, concurrency=1, env=None):
        sizes = ("--concurrency", concurrency, "--per-process", per_process)
        process = spawn("worker", "--import", "sample_tasks", *sizes, *args, env=env)
        process.wait_for_output("started")
        return process

    return worker


@pytest.fixture
def ticker(spawn):
    """Start a ticker, and wait until it is up."""

    def ticker(*args, env=None):
        process = spawn("ticker", *args, env=env)
        process.wait_for_output("started")
        return process

    return ticker


@pytest.fixture
def rig(jobs):
    return Rig(jobs)


@pytest.fixture
def no_tasks(monkeypatch):
    """Gives a function that has this process forget its tasks, which it has done once already."""
    from jobtick.model.registry import registry

    def forget():
        for name in ("tasks", "named", "paths", "declared"):
            monkeypatch.setattr(registry, name, {})

    forget()
    return forget


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path)


@pytest.fixture
def webhook():
    with Webhook() as webhook:
        yield webhook


@pytest.fixture(scope="session")
def shared():
    """The folder of reference cases that may lie beside the repository."""
    folder = TESTS.parent.parent / "shared"
    if not folder.is_dir():
        pytest.skip("there is no folder ../shared of reference cases beside the repository")
    return folder
