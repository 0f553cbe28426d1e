"""Throwaway PostgreSQL and SeaweedFS servers on loopback, from PATH or conda-forge. Not part of the service."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import boto3
import psycopg
from botocore.config import Config

# Internal to jobtick, and borrowed because this example lives in its repository.
from jobtick.runtime.embedded import conda_environment


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


@contextmanager
def running(
    argv: Sequence[object], stop: int = signal.SIGTERM, **options: Any
) -> Iterator[subprocess.Popen[bytes]]:
    process = subprocess.Popen(
        [str(word) for word in argv], stdin=subprocess.DEVNULL, start_new_session=True, **options
    )
    try:
        yield process
    finally:
        process.send_signal(stop)
        with suppress(subprocess.TimeoutExpired):
            process.wait(30)
        process.kill()
        process.wait()


def wait_until(
    probe: Callable[[], object], process: subprocess.Popen[bytes], log: Path | None = None
) -> None:
    """Until `probe` raises nothing."""
    deadline = time.monotonic() + 90
    while True:
        try:
            probe()
            return
        except Exception as error:
            if process.poll() is not None or time.monotonic() > deadline:
                tail = log.read_text(errors="replace")[-2000:] if log else ""
                raise RuntimeError(f"{process.args[0]} did not start.\n{tail}") from error
            time.sleep(0.1)


@contextmanager
def postgres() -> Iterator[dict[str, str]]:
    """Gives the variables that reach it."""
    # PostgreSQL refuses to run as root, and the user that stands in cannot read root's home.
    as_root = os.geteuid() == 0
    with patch.dict(os.environ, {"XDG_CACHE_HOME": "/var/cache"} if as_root else {}):
        programs = _program("initdb", "postgresql").parent
    with tempfile.TemporaryDirectory(dir="/tmp") as name, open(f"{name}/log", "wb") as log:
        options: dict[str, Any] = {"stdout": log, "stderr": log, "cwd": name}
        if as_root:
            shutil.chown(name, "nobody")
            options |= {"user": "nobody", "group": os.stat(name).st_gid or 65534, "extra_groups": []}
        subprocess.run(
            [programs / "initdb", "-D", "data", "-U", "app", "-E", "UTF8", "--no-sync"], check=True, **options
        )
        url = f"postgresql:///postgres?host={name}&user=app"
        with running(
            [programs / "postgres", "-D", "data", "-k", name, "-h", ""], signal.SIGINT, **options
        ) as server:
            wait_until(lambda: psycopg.connect(url).close(), server, Path(log.name))
            yield {"DATABASE_URL": url}


@contextmanager
def seaweedfs() -> Iterator[dict[str, str]]:
    """Gives the variables that reach it."""
    names = [f"-{part}.port{grpc}" for part in ("master", "volume", "filer", "s3") for grpc in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    env = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['-s3.port']}",
        "AWS_ACCESS_KEY_ID": "example",
        "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
        "AWS_DEFAULT_REGION": "us-east-1",
    }
    argv = [_program("weed", "seaweedfs"), "server", "-s3", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
    argv += [
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=64",
        "-volume.max=50",
        "-s3.port.iceberg=0",
    ]
    argv += [f"{name}={port}" for name, port in ports.items()]
    with (
        tempfile.TemporaryDirectory() as name,
        open(f"{name}/log", "wb") as log,
        running(argv, signal.SIGKILL, cwd=name, stdout=log, stderr=log, env=os.environ | env) as server,
    ):
        with patch.dict(os.environ, env):
            client = boto3.Session().client("s3", config=Config(retries={"total_max_attempts": 1}))
        wait_until(client.list_buckets, server, Path(log.name))
        yield env


def _program(name: str, package: str) -> Path:
    found = shutil.which(name)
    return Path(found).resolve() if found else conda_environment(package) / "bin" / name
