import os
import shutil
import signal
import stat
import sys
import threading
from pathlib import Path

import pytest
from redis import Redis

from jobtick.errors import JobtickError, MissingExtraError
from jobtick.runtime.embedded import DEV_FOLDER, EmbeddedServer, find_dev_server, server_program
from support.processes import alive, free_port
from support.waiting import wait_for

OWNER = """
import os, signal, sys
from pathlib import Path
from jobtick.runtime.embedded import EmbeddedServer

server = EmbeddedServer(Path(sys.argv[1]))
server.start()
signal.signal(signal.SIGINT, lambda *_: print("interrupted", flush=True))
if os.fork():
    print(server.pid, "ready", flush=True)
while True:
    signal.pause()
"""


@pytest.fixture
def owner(processes, tmp_path):
    """A process that has started a server and then forked; and the server's pid."""
    process = processes.start(sys.executable, "-c", OWNER, tmp_path / DEV_FOLDER)
    return process, int(process.wait_for_output("ready").split()[0])


def crash(server):
    os.kill(server.pid, signal.SIGKILL)
    wait_for(lambda: not server.alive, "the server to die")


def test_it_persists_never_evicts_and_is_private(redis, url):
    settings = redis.config_get("*")
    assert (settings["appendonly"], settings["maxmemory-policy"]) == ("yes", "noeviction")
    assert settings["port"] == "0"
    assert stat.S_IMODE(Path(url.removeprefix("unix://")).parent.stat().st_mode) == 0o700


@pytest.mark.parametrize("end", [EmbeddedServer.stop, crash])
def test_data_and_address_survive_a_restart(server, url, end):
    Redis.from_url(url).set("kept", "yes")
    end(server)
    assert not server.alive
    server.start()
    assert Redis.from_url(url).get("kept") == b"yes"


def test_start_returns_only_when_the_data_is_loaded(tmp_path):
    with EmbeddedServer(tmp_path) as server, Redis.from_url(server.url).pipeline(False) as pipeline:
        for number in range(3000):
            pipeline.set(number, "x")
        pipeline.execute()
    with EmbeddedServer(tmp_path, options=["--key-load-delay", "100"]) as server:
        assert Redis.from_url(server.url).dbsize() == 3000


def test_a_deep_folder_with_odd_characters_works(tmp_path):
    with EmbeddedServer(tmp_path / ("long " * 40) / "it's $HOME ü") as server:
        assert Redis.from_url(server.url).ping()


def test_options_override_the_defaults(tmp_path):
    port = free_port()
    with EmbeddedServer(tmp_path, options=["--port", str(port), "--appendonly", "no"]):
        assert Redis("127.0.0.1", port).config_get("appendonly") == {"appendonly": "no"}


def test_a_failed_start_shows_the_log(tmp_path):
    with pytest.raises(JobtickError, match=r"(?s)did not start.*maxmemory"):
        EmbeddedServer(tmp_path, options=["--maxmemory", "plenty"]).start()


def test_a_file_in_place_of_the_folder_is_a_clear_error(tmp_path):
    (tmp_path / "data").touch()
    with pytest.raises(JobtickError, match="Cannot start a server in"):
        EmbeddedServer(tmp_path / "data").start()


@pytest.mark.parametrize("deleted", [False, True])
def test_a_folder_in_use_is_refused_and_its_server_is_left_alone(server, deleted):
    if deleted:
        shutil.rmtree(server.folder)
    with pytest.raises(JobtickError, match="in use"):
        EmbeddedServer(server.folder).start()
    assert Redis.from_url(server.url).info()["process_id"] == server.pid


def test_stop_ends_a_frozen_server_cleanly(server):
    os.kill(server.pid, signal.SIGSTOP)
    server.stop()
    assert not alive(server.pid)
    assert "ready to exit" in (server.folder / "server.log").read_text()


def test_it_outlives_the_thread_that_started_it(tmp_path):
    server = EmbeddedServer(tmp_path)
    thread = threading.Thread(target=server.start)
    thread.start()
    thread.join()
    first = server.pid
    with server:
        assert Redis.from_url(server.url).info()["process_id"] == first


def test_ctrl_c_reaches_only_the_owner(owner, tmp_path):
    process, _ = owner
    os.killpg(process.pid, signal.SIGINT)
    process.wait_for_output("interrupted")
    assert Redis.from_url(find_dev_server(tmp_path)).ping()


def test_it_dies_with_a_killed_owner_whose_forked_child_lives_on(owner, tmp_path):
    process, server_pid = owner
    process.signal(signal.SIGKILL)
    wait_for(lambda: not alive(server_pid), "the server to end")
    assert find_dev_server(tmp_path) is None


def test_a_dev_server_is_found_only_while_it_runs(tmp_path):
    assert find_dev_server(tmp_path) is None
    with EmbeddedServer(tmp_path / DEV_FOLDER) as server:
        assert find_dev_server(tmp_path) == server.url
        crash(server)
        assert find_dev_server(tmp_path) is None


def test_the_environment_chooses_the_program(monkeypatch, tmp_path):
    chosen = tmp_path / "my-server"
    monkeypatch.setenv("JOBS_REDIS_SERVER", str(chosen))
    with pytest.raises(JobtickError, match="JOBS_REDIS_SERVER"):
        server_program()
    chosen.touch(mode=0o755)
    assert server_program() == chosen


@pytest.fixture
def no_server_installed(monkeypatch, tmp_path):
    monkeypatch.delenv("JOBS_REDIS_SERVER", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def test_without_a_server_or_rattler_the_error_names_the_extra(no_server_installed, monkeypatch):
    monkeypatch.setitem(sys.modules, "rattler", None)
    with pytest.raises(MissingExtraError, match=r"\[embedded\]"):
        server_program()


@pytest.mark.slow
def test_several_processes_can_install_the_server_at_once(no_server_installed, processes, tmp_path):
    script = """
import subprocess, sys
from jobtick.runtime.embedded import server_program
subprocess.run([server_program(), "--version"], check=True)
assert "rattler" not in sys.modules
"""
    racers = [processes.start(sys.executable, "-c", script) for _ in range(3)]
    assert [racer.wait(150) for racer in racers] == [0, 0, 0]
    assert server_program().is_relative_to(tmp_path)
