import asyncio
import re
import subprocess
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import pytest
from redis import Redis

from jobtick import AsyncScheduler, Scheduler, UnavailableError
from jobtick.runtime.embedded import server_program
from jobtick.store.connection.address import choose_url
from support.cluster import Cluster
from support.processes import BIN, free_port
from support.programs import program
from support.waiting import wait_for

ROOT = Path(__file__).parents[2]


@pytest.fixture
def key(tmp_path):
    return tmp_path / "key.pem"


@pytest.fixture
def subject():
    return "IP:127.0.0.1"


@pytest.fixture
def certificate(tmp_path, key, subject):
    """Signed by its own key."""
    certificate = tmp_path / "certificate.pem"
    kind = "ec -pkeyopt ec_paramgen_curve:P-256"  # far quicker to make than an RSA key
    request = f"req -x509 -newkey {kind} -nodes -subj /CN=test -addext subjectAltName={subject}"
    argv = [program("openssl", "openssl"), *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(argv, check=True, capture_output=True)
    return certificate


@pytest.fixture
def files(key, certificate):
    return "--tls-cert-file", certificate, "--tls-key-file", key, "--tls-ca-cert-file", certificate


def switch_to_tls(cluster, key, certificate):
    """TLS takes over each node's port, so nothing answers in the clear."""
    for node in cluster.nodes:
        node.redis.config_set("port", 0)
        node.redis.config_set("tls-port", node.port)
        node.redis.config_set("tls-cluster", "yes")
    tls = {
        "ssl_keyfile": key,
        "ssl_certfile": certificate,
        "ssl_cert_reqs": "none",
        "ssl_check_hostname": False,
    }
    for node in cluster.nodes:
        with Redis("127.0.0.1", node.port, ssl=True, **tls) as client:
            wait_for(
                lambda: all(owner[1] for _, _, owner in client.execute_command("CLUSTER", "SLOTS")),
                "the nodes to learn each other's TLS ports",
            )


def start_sentinel(processes, folder, master_port, files):
    settings, port = folder / "sentinel.conf", free_port()
    settings.write_text(f"bind 127.0.0.1\nport 0\nsentinel monitor main 127.0.0.1 {master_port} 1\n")
    options = ("--sentinel", "--tls-port", port, "--tls-replication", "yes", *files)
    processes.start(server_program(), settings, *options).wait_for_output("+monitor")
    return port


def enqueue_blocking(url):
    with Scheduler(url) as jobs:
        return jobs.enqueue("t")


def enqueue_async(url):
    return asyncio.run(AsyncScheduler(url).enqueue("t"))


def enqueue_with_both_clients(url=None):
    async def enqueue():
        async with AsyncScheduler(url) as jobs:
            return await jobs.wait((await jobs.enqueue("record")).id, 30)

    with Scheduler(url) as jobs:
        return [jobs.wait(jobs.enqueue("record").id, 30).state, asyncio.run(enqueue()).state]


@pytest.mark.parametrize("through_a_sentinel", [False, True], ids=["direct", "sentinel"])
def test_tls_with_a_client_certificate(
    start_server, processes, ticker, worker, tmp_path, key, certificate, files, through_a_sentinel
):
    port = free_port()
    start_server("--tls-port", port, *files)
    url = f"rediss://127.0.0.1:{port}/0"
    if through_a_sentinel:
        url = f"rediss+sentinel://127.0.0.1:{start_sentinel(processes, tmp_path, port, files)}/main/0"
    url += f"?ssl_certfile={certificate}&ssl_keyfile={key}"

    with pytest.raises(UnavailableError, match="no sentinel" if through_a_sentinel else "verify failed"):
        Scheduler(url).get_schedule("a")
    url += f"&ssl_ca_certs={certificate}"
    members = [ticker("--url", url), worker("--url", url)]
    with Scheduler(url) as jobs:
        jobs.upsert_schedule("a", every="200ms", task="record")
        wait_for(lambda: jobs.get_schedule("a").totals.get("succeeded", 0) >= 3)
    assert all(process.stop() == 0 and "redis-unavailable" not in process.output for process in members)


@pytest.mark.long
def test_the_procfile_on_a_platform_that_owns_the_url_and_signs_its_own_certificate(
    start_server, processes, program_env, cli, webhook, files, tmp_path, monkeypatch
):
    port, web_port, token = free_port(), free_port(), "x" * 32
    # As on Heroku, the certificate is not for the name in the URL either.
    start_server("--tls-port", port, *files, "--tls-auth-clients", "no", "--requirepass", "secret")
    monkeypatch.setenv("REDIS_URL", f"rediss://:secret@localhost:{port}")
    del program_env["JOBS_REDIS_URL"]
    refused = cli("ticker")
    assert (refused.returncode, "JOBS_REDIS_OPTIONS" in refused.stderr) == (1, True)

    [options] = re.findall(r"JOBS_REDIS_OPTIONS=(\S+)", (ROOT / "docs/how-to/deploying.md").read_text())
    monkeypatch.setenv("JOBS_REDIS_OPTIONS", options)
    settings = {"JOBS_IMPORT": "sample_tasks", "JOBS_WEB_TOKEN": token, "JOBS_NOTIFY": webhook.url}
    honcho = processes.start(
        *(BIN / "honcho", "--procfile", ROOT / "Procfile", "--app-root", tmp_path, "start"),
        env={**program_env, **settings, "PORT": web_port - 300},  # honcho adds 100 for each line
        cwd=tmp_path,
    )
    with Scheduler() as jobs:
        jobs.upsert_schedule("doomed", every="1s", task="hopeless")
    assert enqueue_with_both_clients() == ["succeeded"] * 2
    assert webhook.wait("failed", timeout=60)["schedule"] == "doomed"

    def through_the_router(**headers):
        connection = HTTPConnection("127.0.0.2", web_port, timeout=30)  # it listens on every address
        connection.request("GET", "/", headers={"Host": "app.example", "Via": "1.1 router", **headers})
        with connection.getresponse() as reply:
            status, page = reply.status, reply.read()
        connection.close()
        return status, b"doomed" in page

    honcho.wait_for_output(f":{web_port}/")
    assert through_the_router() == (401, False)
    assert through_the_router(Authorization=f"Bearer {token}") == (200, True)
    assert "redis-unavailable" not in honcho.output


@pytest.mark.parametrize(
    ("variables", "chosen"),
    [
        ({"REDIS_URL": "rediss://a:1\n"}, "rediss://a:1?ssl_cert_reqs=none"),
        ({"REDIS_URL": "rediss://a:1?db=2"}, "rediss://a:1?db=2&ssl_cert_reqs=none"),
        ({"REDIS_URL": "rediss://a:1", "JOBS_REDIS_URL": "rediss://b:1"}, "rediss://b:1"),
        ({}, "redis://localhost:6379/0"),
    ],
)
def test_the_options_variable_adds_to_redis_url_alone(monkeypatch, tmp_path, variables, chosen):
    monkeypatch.chdir(tmp_path)
    for name, value in {**variables, "JOBS_REDIS_OPTIONS": "ssl_cert_reqs=none"}.items():
        monkeypatch.setenv(name, value)
    assert choose_url() == chosen


@pytest.mark.long
@pytest.mark.parametrize("trust", ["ssl_ca_certs={}", "ssl_cert_reqs=none"], ids=["verified", "unverified"])
def test_a_clusters_other_nodes_are_reached_with_the_urls_tls_options(
    tmp_path_factory, ticker, worker, key, certificate, files, trust
):
    with Cluster(tmp_path_factory.mktemp("cluster"), options=[str(each) for each in files]) as cluster:
        home = cluster.primary_of("jobs")
        first = cluster.other_than(home)
        switch_to_tls(cluster, key, certificate)
        url = f"rediss://127.0.0.1:{first.port}?ssl_certfile={certificate}&ssl_keyfile={key}"
        with pytest.raises(UnavailableError, match="verify failed"):
            Scheduler(url).get_schedule("a")
        url += f"&{trust.format(certificate)}"
        members = [ticker("--url", url), worker("--url", url)]
        assert enqueue_with_both_clients(url) == ["succeeded"] * 2
        assert (home.redis.exists("{jobs}:meta"), first.redis.dbsize()) == (1, 0)
        assert all(process.stop() == 0 and "redis-unavailable" not in process.output for process in members)


@pytest.mark.parametrize("enqueue", [enqueue_blocking, enqueue_async])
def test_a_trusted_certificate_for_another_name_is_refused(start_server, certificate, files, enqueue):
    port = free_port()
    start_server("--tls-port", port, *files, "--tls-auth-clients", "no")
    with pytest.raises(UnavailableError, match="name the server as its certificate does") as raised:
        enqueue(f"rediss://localhost:{port}?ssl_ca_certs={certificate}")
    assert "ssl_cert_reqs" not in str(raised.value)
    assert enqueue(f"rediss://127.0.0.1:{port}?ssl_ca_certs={certificate}").state == "queued"


@pytest.mark.parametrize("subject", ["DNS:localhost"])
@pytest.mark.parametrize("masters_subject", ["DNS:localhost", "IP:127.0.0.1", "DNS:elsewhere.invalid"])
def test_an_announced_address_needs_a_certificate_for_itself_or_for_the_urls_name(
    start_server, processes, tmp_path, key, certificate, files, masters_subject
):
    own, trusted, port = tmp_path / "master.pem", tmp_path / "trusted.pem", free_port()
    request = f"req -x509 -subj /CN=master -addext subjectAltName={masters_subject}"
    subprocess.run([program("openssl", "openssl"), *request.split(), "-key", key, "-out", own], check=True)
    trusted.write_text(certificate.read_text() + own.read_text())
    more = ("--tls-ca-cert-file", trusted, "--tls-auth-clients", "no")
    start_server("--tls-port", port, *files, *more, "--tls-cert-file", own)
    sentinel = start_sentinel(processes, tmp_path, port, (*files, *more))
    url = f"rediss+sentinel://localhost:{sentinel}/main/0?ssl_ca_certs={trusted}"

    def answer_to(enqueue):
        """On a busy machine, a sentinel can miss the short time that it is given."""
        try:
            return enqueue(url).state
        except UnavailableError as error:
            return "no sentinel names a master" not in str(error) and str(error)

    for enqueue in (enqueue_blocking, enqueue_async):
        answer = wait_for(partial(answer_to, enqueue), "the sentinel to answer")
        assert "not valid for" in answer if "elsewhere" in masters_subject else answer == "queued"


@pytest.mark.long
@pytest.mark.parametrize("subject", ["DNS:localhost"])
def test_a_cluster_that_announces_addresses_is_checked_against_the_urls_name(
    tmp_path_factory, key, certificate, files
):
    options = [*map(str, files), "--tls-auth-clients", "no"]
    with Cluster(tmp_path_factory.mktemp("cluster"), options=options) as cluster:
        first = cluster.other_than(cluster.primary_of("jobs"))
        switch_to_tls(cluster, key, certificate)
        url = f"rediss://localhost:{first.port}?ssl_ca_certs={certificate}"
        assert [enqueue_blocking(url).state, enqueue_async(url).state] == ["queued"] * 2
