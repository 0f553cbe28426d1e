"""The product as a user gets it: installed outside the checkout, with no extras."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from support.waiting import wait_for

ROOT = Path(__file__).parents[1]

APP = {
    "scheduler.py": "import jobtick\njobtick.upsert_schedule('orphan-files', every='200ms', backoff='100ms')\n",
    "workers.py": (
        "import pathlib, jobtick\n"
        "@jobtick.task('orphan-files')\n"
        "def clean():\n"
        "    assert jobtick.current_run().attempt == 2\n"
        "    pathlib.Path('cleaned').touch()\n"
    ),
}


def run(*argv, **options):
    result = subprocess.run([str(word) for word in argv], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture
def source(tmp_path):
    """A repository that holds what this one would commit."""
    copy = tmp_path / "source"
    for folder in ("scheduler", "workers"):
        shutil.copytree(ROOT / folder, copy / folder)
    for file in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / file, copy)
    for words in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "."],
    ):
        run("git", *words, cwd=copy)
    return copy


def build_wheel(source):
    run(sys.executable, "-m", "build", "--wheel", source)
    [wheel] = (source / "dist").glob("*.whl")
    packaged = set(zipfile.ZipFile(wheel).namelist())
    expected = {
        str(path.relative_to(source / root))
        for root in ("scheduler", "workers")
        for path in (source / root).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert expected <= packaged
    assert {
        "jobtick/py.typed",
        "jobtick_workers/py.typed",
        "jobtick/store/schedules/scripts/apply_plans.lua",
    } <= expected
    assert any(name.startswith("jobtick/web/templates/") for name in expected)
    assert {name.split("/")[0].partition("-")[0] for name in packaged} == {"jobtick", "jobtick_workers"}
    return wheel


@pytest.mark.long
@pytest.mark.timeout(400)
@pytest.mark.parametrize("origin", [build_wheel, lambda source: f"git+file://{source}"], ids=["wheel", "git"])
def test_it_runs_in_an_app_with_its_own_scheduler_and_workers_modules(
    origin, source, tmp_path, processes, url
):
    programs, app = tmp_path / "venv" / "bin", tmp_path / "app"
    run(sys.executable, "-m", "venv", "--without-pip", programs.parent)
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        programs / "python",
        "install",
        "--no-compile",
        origin(source),
    )
    shutil.rmtree(source)
    app.mkdir()
    for name, text in APP.items():
        (app / name).write_text(text)

    def start(program, *args):
        return processes.start(
            programs / program, *args, cwd=app, env={"JOBS_REDIS_URL": url, "PYTHONPATH": None}
        )

    assert start("python", "scheduler.py").wait() == 0
    start("jobtick", "ticker")
    start("jobs", "worker", "--import", "workers", "--concurrency", "1")
    wait_for((app / "cleaned").exists, timeout=60)

    for extra, args in (("web", ["web"]), ("notify", ["watch", "--notify", "slack://a/b/c"])):
        process = start("jobtick", *args)
        assert process.wait() == 1
        [line] = process.output.splitlines()
        assert f'pip install ".[{extra}]"' in line


@pytest.mark.slow
@pytest.mark.parametrize(
    "neighbours",
    [
        ["celery[redis]==5.6.*", "kombu==5.6.*", "Flask-Limiter[redis,cli]==4.*"],
        ["celery[redis]>=5.6", "Flask-Limiter[redis,cli]>=4.1"],
        ["arq>=0.26"],
    ],
    ids=" ".join,
)
def test_it_installs_beside_other_users_of_redis(neighbours):
    wanted = "\n".join([f"jobtick[all,django] @ {ROOT.as_uri()}", *neighbours])
    run(sys.executable, "-m", "uv", "pip", "compile", "--python", sys.executable, "-", input=wanted)
