import json
import os
import re
import signal

import httpx
import pytest
from redis import Redis

from jobtick.runtime.embedded import find_dev_server
from support.processes import alive, free_port
from support.waiting import wait_for

FILE = '[schedules.%s]\nevery = "300ms"\ncommand = "echo hello"\n'
UNSET = {"JOBS_REDIS_URL": None}


@pytest.fixture
def dev(processes, tmp_path):
    def dev(*args):
        return processes.jobtick("dev", "--concurrency", "1", "--port", free_port(), *args, cwd=tmp_path)

    return dev


@pytest.mark.long
def test_other_commands_find_it_its_data_lasts_and_neither_ctrl_c_nor_a_kill_leaves_anything(
    dev, cli, tmp_path
):
    process = dev()
    address = re.search(r"web started address=(\S+)", process.wait_for_output("web started"))[1].strip('"')
    assert httpx.get(address, trust_env=False).status_code == 200
    assert httpx.get(address.partition("?")[0], trust_env=False).status_code == 401
    assert (
        cli("upsert", "a", "--every", "1h", "--command", "true", "--queue", "other", env=UNSET).returncode
        == 0
    )
    process.wait_for_output("worker succeeded schedule=a")
    process.wait_for_output("watchdog started")
    with Redis.from_url(find_dev_server(tmp_path)) as redis:
        assert redis.config_get("appendfsync") == {"appendfsync": "always"}
    family = process.descendants()
    process.signal(signal.SIGINT)
    assert process.wait() == 0
    wait_for(lambda: not any(map(alive, family)), timeout=2)

    process = dev()
    process.wait_for_output("ticker started")
    assert json.loads(cli("show", "a", "--json", env=UNSET).stdout)["last_state"] == "succeeded"
    process.wait_for_output("worker started")
    family = process.descendants()
    process.signal(signal.SIGKILL)
    wait_for(lambda: not any(map(alive, family)))


def test_the_file_is_synced_again_when_it_changes_and_a_bad_edit_is_survived(dev, tmp_path):
    file = tmp_path / "jobs.toml"
    file.write_text(FILE % "first")
    process = dev("jobs.toml")
    process.wait_for_output("worker succeeded schedule=first")
    file.write_text("[schedules.x]\nevery = 5\n")
    process.wait_for_output("not-synced")
    file.write_text(FILE % "second")
    process.wait_for_output("worker succeeded schedule=second")
    process.wait_for_output("dev removed schedule=first")


@pytest.mark.long
def test_it_can_end_by_itself(dev):
    process = dev("--for", "1s")
    assert process.wait() == 0
    assert "Traceback" not in process.output


@pytest.mark.long
def test_a_module_that_cannot_be_imported_stops_it_with_the_cause(dev, tmp_path):
    (tmp_path / "tasks.py").write_text("\nimport no_such_thing\n")
    process = dev("--import", "tasks")
    assert process.wait() == 1
    assert "No module named 'no_such_thing'" in process.output
    assert "tasks.py, line 2" in process.output


APP = """
from jobtick import scheduled

@scheduled("%s", every="300ms")
def work():
    print("version %s")
"""


def test_it_stores_what_the_modules_declare(dev, tmp_path):
    (tmp_path / "app.py").write_text(APP % ("first", 1))
    dev("--import", "app").wait_for_output("worker succeeded schedule=first")


@pytest.mark.long
def test_with_reload_an_edit_takes_effect_and_a_bad_one_is_survived(dev, tmp_path):
    file = tmp_path / "app.py"
    file.write_text(APP % ("first", 1))
    written = file.stat()
    process = dev("--import", "app", "--reload")
    process.wait_for_output('line="version 1"')
    file.write_text(APP % ("first", 2))
    os.utime(file, ns=(written.st_atime_ns, written.st_mtime_ns))  # as after two edits in one second
    process.wait_for_output('line="version 2"')
    file.write_text("def broken(:\n")
    process.wait_for_output("worker-ended")
    assert "SyntaxError" in process.output
    file.write_text(APP % ("second", 3))
    process.wait_for_output('line="version 3"')
    process.wait_for_output("dev removed schedule=first")
    family = process.descendants()
    assert process.stop() == 0
    wait_for(lambda: not any(map(alive, family)), timeout=2)


def test_an_unknown_task_fails_at_once(dev, cli):
    dev().wait_for_output("ticker started")
    done = cli("enqueue", "recrod", "--wait", "--json", env=UNSET)
    [attempt] = json.loads(done.stdout)["attempts"]
    assert (done.returncode, attempt["error"][:22]) == (1, 'Unknown task "recrod".')
