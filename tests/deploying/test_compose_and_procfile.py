import json
import os
import subprocess
import urllib.request
from pathlib import Path

import pytest

from support.processes import BIN, alive, free_port
from support.programs import program
from support.waiting import wait_for

ROOT = Path(__file__).parents[2]


def compose_config(*options):
    command = [program("docker-compose", "docker-compose"), "--env-file", os.devnull, "config", *options]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


@pytest.fixture
def services():
    return json.loads(compose_config("--format", "json").stdout)["services"]


def test_compose_accepts_the_file_with_no_variable_set():
    result = compose_config("-q")
    assert (result.returncode, result.stderr) == (0, "")


def test_compose_gives_redis_durable_settings_and_no_open_port(services):
    redis = services["redis"]
    assert "--appendonly yes --appendfsync always --maxmemory-policy noeviction" in " ".join(redis["command"])
    assert [volume["target"] for volume in redis["volumes"]] == ["/data"]
    assert "ports" not in redis


def test_compose_has_two_tickers_health_checks_and_no_default_token(services):
    assert services["ticker"]["deploy"]["replicas"] == 2
    assert all(service["healthcheck"]["test"] for service in services.values())
    assert not services["web"]["environment"]["JOBS_WEB_TOKEN"]


def answers(address):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address, timeout=5) as reply:
            return reply.status == 200
    except OSError:
        return False


def test_honcho_runs_the_procfile_and_the_compose_health_checks_pass(
    url, jobs, cli, services, processes, tmp_path
):
    (tmp_path / "tasks.py").write_text("import jobtick\n\njobtick.task('greet')(lambda: None)\n")
    # honcho adds 100 to the port for each line of the Procfile before the dashboard's.
    port = free_port()
    honcho = processes.start(
        *(BIN / "honcho", "--procfile", ROOT / "Procfile", "--app-root", tmp_path, "start"),
        env={"REDIS_URL": url, "JOBS_IMPORT": "tasks", "PORT": port - 300},
        cwd=tmp_path,
    )
    assert cli("upsert", "greet", "--every", "1s").returncode == 0
    wait_for(lambda: "succeeded" in [run.state for run in jobs.runs("greet")], "a run to succeed", timeout=60)
    wait_for(lambda: answers(f"http://127.0.0.1:{port}/healthz"), "the dashboard")
    for role in ("ticker", "worker", "watchdog"):
        check = services[role]["healthcheck"]["test"][2:]
        wait_for(lambda check=check: cli(*check).returncode == 0, f"a healthy {role}")

    family = honcho.descendants()
    honcho.stop()
    wait_for(lambda: not any(map(alive, family)), "every process to end")
