import re

import jobtick
from jobtick.model.schedule import FIELDS
from support.reference import CLI_PAGE, ROOT, SURFACE, cli_page, surface

REWRITE = "Run: PYTHONPATH=tests .venv/bin/python -m support.reference"


def test_the_public_surface_changes_only_on_purpose():
    """The file's diff shows a change. If it breaks a program that follows the docs, CHANGELOG.md needs the step."""
    assert surface() == set(SURFACE.read_text().splitlines()), REWRITE


def test_the_changelog_begins_with_this_version():
    assert re.search(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[1] == jobtick.__version__


def test_the_command_line_reference_is_current():
    assert CLI_PAGE.read_text() == cli_page(), REWRITE


def test_the_references_name_everything():
    python, schedules = (
        (ROOT / "docs/reference" / page).read_text() for page in ("python.md", "schedules.md")
    )
    methods = [name for name in vars(jobtick.Scheduler) if name[0] != "_"]
    assert [name for name in (*jobtick.__all__, *methods) if f"`{name}" not in python] == []
    assert [name for name in FIELDS if f"`{name}`" not in schedules] == []
