"""The samples in the README and in docs/ are run, page by page, in a folder of their own on a real server."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from jobtick.alerts.alert import Alert
from jobtick.cli import main
from jobtick.formats.jobs_toml import load_manifest
from support.processes import free_port
from support.waiting import wait_for, wait_for_state

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")), ROOT / "examples/tasks-api/README.md"]
TUTORIAL = ROOT / "docs/tutorial.md"
SERVICES = ("ticker", "worker", "watch", "web", "dev")
MODULE = re.compile(r"# (\w+)\.py\n")
# What would reach beyond the test's folder and server. Such a line is only checked against the real flags.
OUTSIDE = re.compile(r"://|\||/etc/|--host|\$\(|\blogger\b")

# What the reader of the page on frameworks would then do.
USE_THE_RECIPES = """
import api, shop
from fastapi.testclient import TestClient

with TestClient(api.app) as client:
    client.post("/reports/7").raise_for_status()
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def command_lines(page):
    lines = (line for block in blocks(page, "sh") for line in block.replace("\\\n", " ").splitlines())
    return [line for line in lines if re.search(r"(^|\| |=\S+ )(jobtick|jobs) ", line)]


def arguments(line):
    words = shlex.split(line, comments=True)
    words = words[next(place for place, word in enumerate(words) if word in ("jobtick", "jobs")) + 1 :]
    return words[: next((place for place, word in enumerate(words) if word in (">", "|", "&")), len(words))]


@pytest.fixture
def run_python(processes, program_env, tmp_path):
    program_env |= {"JOBS_WEB_TOKEN": "x" * 32}

    def run_python(*args):
        assert processes.start(sys.executable, *args, env=program_env, cwd=tmp_path).wait(90) == 0

    return run_python


def save_modules(page, folder):
    modules = {named[1]: block for block in blocks(page, "python") if (named := MODULE.match(block))}
    for name, block in modules.items():
        (folder / f"{name}.py").write_text(block)
    return list(modules)


def run_python_samples(page, run_python, folder):
    save_modules(page, folder)
    script = [
        f"import {named[1]}" if (named := MODULE.match(block)) else block for block in blocks(page, "python")
    ]
    if script:
        run_python("-c", "\n".join(script))
    if list(folder.glob("test_*.py")):
        run_python("-m", "pytest", "-p", "no:cacheprovider")


@pytest.mark.parametrize(
    "page",
    # The page on Django needs a project, which in_django/test_page.py makes.
    [
        page
        for page in PAGES
        if (blocks(page, "python") or command_lines(page)) and page.stem not in ("django", "tutorial")
    ],
    ids=lambda page: page.stem,
)
@pytest.mark.long
def test_the_samples_run(page, run_python, tmp_path, cli, spawn):
    if any(".wait(" in block for block in blocks(page, "python")):
        spawn("worker", "--concurrency", "1", *(f"--import={name}" for name in save_modules(page, tmp_path)))
    run_python_samples(page, run_python, tmp_path)
    for block in blocks(page, "toml"):
        (tmp_path / "jobs.toml").write_text(block)
        assert load_manifest(tmp_path / "jobs.toml").schedules
    if any("--wait" in line for line in command_lines(page)):
        spawn("worker", "--concurrency", "1")

    for line in command_lines(page):
        name, *rest = arguments(line)
        main.commands[name].make_context(name, list(rest))
        if OUTSIDE.search(line):
            continue
        if name in SERVICES:
            process = spawn(name, *rest, *(["--port", free_port()] if name in ("web", "dev") else []))
            process.wait_for_output("worker started" if name == "dev" else "started")
            assert process.stop() == 0, line
        else:
            result = cli(name, *rest)
            assert result.returncode == 0, line + result.stderr


@pytest.mark.long
def test_the_tasks_in_the_framework_recipes_succeed(run_python, tmp_path, jobs, spawn):
    run_python_samples(ROOT / "docs/how-to/frameworks.md", run_python, tmp_path)
    run_python("-c", USE_THE_RECIPES)
    assert [each.id for each in jobs.get_schedules()] == ["expire-carts", "send-report"]
    runs = [*jobs.runs("send-report"), jobs.trigger("expire-carts", force=True)]
    spawn("worker", "--import", "api", "--import", "shop", "--concurrency", "1")
    outputs = [jobs.logs(wait_for_state(jobs, run, "succeeded").id) for run in runs]
    assert outputs == ["reporting to 7\n", "expiring the carts of shop\n"]


@pytest.mark.long
def test_the_tutorial_does_what_it_says(processes, tmp_path):
    """Step by step, in a shell that names no server."""
    (first, more), (start, look, fail, mend, fan_out) = (blocks(TUTORIAL, each) for each in ("python", "sh"))

    def type_in(block):
        for line in block.splitlines():
            process = processes.start("sh", "-c", line, cwd=tmp_path)
            assert process.wait() == ("# exits 1" in line), line + process.output
        return process.output

    (tmp_path / "app.py").write_text(first)
    dev = processes.start(*start.split(), "--port", free_port(), cwd=tmp_path)
    dev.wait_for_output("worker succeeded schedule=heartbeat")
    assert "alive at" in type_in(look)
    assert '"backup" failed' in type_in(fail)
    wait_for(lambda: re.search("watchdog .*failed.*backup", dev.output), "the alert")
    assert type_in(mend).startswith("ok")
    (tmp_path / "app.py").write_text(first + more)
    dev.wait_for_output("created schedule=reminders")
    assert type_in(fan_out).count(" remind-") == 5
    assert dev.stop() == 0


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\]\((docs/[\w/-]+\.md)", (ROOT / "README.md").read_text()))
    assert linked == {str(page.relative_to(ROOT)) for page in (ROOT / "docs").rglob("*.md")}


def test_the_sample_alert_has_the_fields_of_a_real_one():
    [sample] = blocks(ROOT / "docs/reference/alerts.md", "json")
    assert Alert(**json.loads(sample)).to_json() == json.loads(sample)


def test_each_make_target_that_is_named_exists():
    targets = set(re.findall(r"^([a-z-]+):", (ROOT / "Makefile").read_text(), flags=re.MULTILINE))
    named = {
        name
        for page in PAGES
        for name in re.findall(r"(?:`|^)make ([a-z-]+)", page.read_text(), flags=re.MULTILINE)
    }
    assert {"demo", "test"} <= named <= targets


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), flags=re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
