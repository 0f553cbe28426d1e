import subprocess

import pytest

from jobtick import Scheduler, UnavailableError
from jobtick.runtime.embedded import server_program
from support.processes import free_port
from support.programs import program
from support.waiting import wait_for


@pytest.mark.parametrize("through_a_sentinel", [False, True], ids=["direct", "sentinel"])
def test_tls_with_a_client_certificate(start_server, processes, ticker, worker, tmp_path, through_a_sentinel):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    argv = [program("openssl", "openssl"), *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(argv, check=True, capture_output=True)
    files = ("--tls-cert-file", certificate, "--tls-key-file", key, "--tls-ca-cert-file", certificate)
    start_server("--tls-port", port, *files)
    url = f"rediss://127.0.0.1:{port}/0"
    if through_a_sentinel:
        settings, its_port = tmp_path / "sentinel.conf", free_port()
        settings.write_text(f"bind 127.0.0.1\nport 0\nsentinel monitor main 127.0.0.1 {port} 1\n")
        options = ("--sentinel", "--tls-port", its_port, "--tls-replication", "yes", *files)
        processes.start(server_program(), settings, *options).wait_for_output("+monitor")
        url = f"rediss+sentinel://127.0.0.1:{its_port}/main/0"
    url += f"?ssl_certfile={certificate}&ssl_keyfile={key}"

    with pytest.raises(UnavailableError, match="no sentinel" if through_a_sentinel else "verify failed"):
        Scheduler(url).get_schedule("a")
    url += f"&ssl_ca_certs={certificate}"
    members = [ticker("--url", url), worker("--url", url)]
    with Scheduler(url) as jobs:
        jobs.upsert_schedule("a", every="200ms", task="record")
        wait_for(lambda: jobs.get_schedule("a").totals.get("succeeded", 0) >= 3)
    assert all(process.stop() == 0 and "redis-unavailable" not in process.output for process in members)
