import re
import shlex
import subprocess
from pathlib import Path

import pytest

from support.processes import BIN, free_port
from support.programs import installed
from support.waiting import wait_for

UNITS = sorted((Path(__file__).parents[2] / "deploy/systemd").glob("*.service"))


def verify(*units):
    result = subprocess.run([installed("systemd-analyze"), "verify", *units], capture_output=True, text=True)
    return result.returncode, [line for line in result.stderr.splitlines() if "jobtick" in line]


def test_systemd_finds_nothing_to_say_of_the_units(tmp_path):
    assert len(UNITS) == 4
    assert verify(*UNITS) == (0, [])
    (tmp_path / UNITS[0].name).write_text(UNITS[0].read_text().replace("Restart=", "Restrat="))
    assert verify(tmp_path / UNITS[0].name)[1]


@pytest.mark.long
def test_the_units_commands_make_a_healthy_deployment(processes, url, cli, tmp_path):
    for unit in UNITS:
        argv = shlex.split(
            re.search(r"^ExecStart=(.*)", unit.read_text(), re.MULTILINE)[1].replace("%i", "mail")
        )
        path = re.search(r"^Environment=PATH=(.*)", unit.read_text(), re.MULTILINE)[1]
        env = {"PATH": path.replace("/opt/jobtick/bin", str(BIN)), "JOBS_REDIS_URL": url}
        port = ["--port", free_port()] if "web" in argv else []
        processes.start(*argv, *port, env=env, cwd=tmp_path).wait_for_output("started")
    assert cli("upsert", "a", "--cron", "@yearly", "--command", "true", "--queue", "mail").returncode == 0
    assert cli("trigger", "a", "--wait").returncode == 0
    wait_for(lambda: cli("check").returncode == 0)
    assert [process.stop() for process in processes.started] == [0] * 4


def test_each_unit_stops_before_a_redis_on_its_machine():
    for unit in UNITS:
        after = re.search(r"^After=(.*)", unit.read_text(), re.MULTILINE)[1].split()
        assert {"redis.service", "redis-server.service", "valkey.service"} <= {*after}
