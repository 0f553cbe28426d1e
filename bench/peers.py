"""Installs the peers in the user's cache, apart from jobtick's own dependencies."""

import functools
import json
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from bench.rig import BenchError, Command
from jobtick.runtime.embedded import cache_folder

PYTHON_PINS = {"apscheduler": "3.11.3", "celery": "5.7.0", "celery-redbeat": "2.4.2"}
NODE_PINS = {"bullmq": "6.9.0", "ioredis": "6.2.0"}


@functools.cache
def python() -> Path:
    """A Python with RedBeat and APScheduler, on the interpreter and the Redis client that jobtick has."""
    pins = PYTHON_PINS | {name: version(name) for name in ("redis", "hiredis")}
    requirements = ["celery[redis]", *(f"{name}=={pin}" for name, pin in pins.items())]
    folder = cache_folder() / "bench-python"
    program = folder / "bin" / "python"
    _install(
        folder,
        [sys.version, *requirements],
        [sys.executable, "-m", "venv", folder],
        [program, "-m", "pip", "install", *requirements],
    )
    return program


@functools.cache
def node_modules() -> Path:
    if not (shutil.which("node") and shutil.which("npm")):
        raise BenchError("BullMQ needs node and npm on PATH. Install them, or leave it out with --systems.")
    folder = cache_folder() / "bench-node"
    packages = [f"{name}@{pin}" for name, pin in NODE_PINS.items()]
    _install(folder, packages, ["npm", "install", "--prefix", folder, "--no-audit", "--no-fund", *packages])
    return folder / "node_modules"


def _install(folder: Path, contents: list[str], *commands: Command) -> None:
    receipt = folder / "installed.json"
    if receipt.exists() and json.loads(receipt.read_text()) == contents:
        return
    print(f"Installing peers in {folder}", file=sys.stderr)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for command in commands:
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise BenchError(f"Cannot install the peers in {folder}:\n{done.stderr[-2000:]}")
    receipt.write_text(json.dumps(contents))
