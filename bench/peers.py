"""Installs the peers in the user's cache, apart from jobtick's own dependencies."""

import functools
import json
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from bench.rig import BenchError, Command
from jobtick.runtime.embedded import cache_folder, conda_environment

PYTHON_PINS = {"apscheduler": "3.11.3", "celery": "5.7.0", "celery-redbeat": "2.4.2"}
# Each of these has an environment of its own, since their dependencies conflict.
SOLO_PINS = {
    "bullmq": {"bullmq": "3.4.4"},
    "pydocket": {"pydocket": "0.36.1"},
    "ardiq": {"ardiq": "1.2.0"},
    "saq": {"saq[hiredis]": "0.26.4", "typing-extensions": "4.15.0"},
    "streaq": {"streaq": "7.2.0"},
    "taskiq": {"taskiq": "0.13.0", "taskiq-redis": "1.2.4"},
}
UVLOOP_PIN = "0.24.0"
NODE_PINS = {"bullmq": "6.9.0", "ioredis": "6.2.0"}

_REPOSITORY = Path(__file__).resolve().parents[1]


@functools.cache
def python() -> Path:
    """A Python with RedBeat and APScheduler, on the interpreter and the Redis client that jobtick has."""
    pins = PYTHON_PINS | {name: version(name) for name in ("redis", "hiredis")}
    return _environment("python", ["celery[redis]", *(f"{name}=={pin}" for name, pin in pins.items())])


@functools.cache
def python_with(package: str) -> Path:
    """A Python for this peer alone. It chooses its own redis-py, and gets uvloop and the parser that jobtick has."""
    pins = SOLO_PINS[package] | {"hiredis": version("hiredis"), "uvloop": UVLOOP_PIN}
    base = conda_environment("python=3.12") / "bin/python3" if package == "ardiq" else Path(sys.executable)
    return _environment(package, [f"{name}=={pin}" for name, pin in pins.items()], base)


def version_in(program: Path, package: str) -> str:
    code = f"import importlib.metadata as m; print(m.version({package!r}))"
    return subprocess.check_output([program, "-c", code], text=True).strip()


@functools.cache
def node_modules() -> Path:
    if not (shutil.which("node") and shutil.which("npm")):
        raise BenchError("BullMQ needs node and npm on PATH. Install them, or leave it out with --systems.")
    folder = cache_folder() / "bench-node"
    packages = [f"{name}@{pin}" for name, pin in NODE_PINS.items()]
    _install(folder, packages, ["npm", "install", "--prefix", folder, "--no-audit", "--no-fund", *packages])
    return folder / "node_modules"


@functools.cache
def jobtick_at(revision: str) -> Path:
    """A folder for PYTHONPATH, with jobtick as it was at this revision of the repository."""
    if not shutil.which("git"):
        raise BenchError(f"Installing the revision {revision} needs git on PATH.")
    lookup = ["git", "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}"]
    commit = subprocess.run(lookup, cwd=_REPOSITORY, capture_output=True, text=True).stdout.strip()
    if not commit:
        raise BenchError(f"There is no revision {revision} in {_REPOSITORY}. Name one with --baseline.")
    folder = cache_folder() / f"bench-jobtick-{commit[:12]}"
    source = f"git+{_REPOSITORY.as_uri()}@{commit}"
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder, source]
    _install(folder, [sys.version, commit], pip)
    return folder


def _environment(name: str, requirements: list[str], base: Path = Path(sys.executable)) -> Path:
    folder = cache_folder() / f"bench-{name}"
    program = folder / "bin" / "python"
    _install(
        folder,
        [sys.version, *requirements],
        [base, "-m", "venv", folder],
        [program, "-m", "pip", "install", *requirements],
    )
    return program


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
