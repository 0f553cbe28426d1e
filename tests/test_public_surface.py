import jobtick
from jobtick.model.schedule import FIELDS
from support.reference import CLI_PAGE, ROOT, SURFACE, cli_page, surface

REWRITE = "Run: PYTHONPATH=tests .venv/bin/python -m support.reference"


def test_nothing_that_was_promised_has_gone_or_changed():
    assert set(SURFACE.read_text().splitlines()) - surface() == set()


def test_nothing_has_become_public_by_accident():
    assert surface() - set(SURFACE.read_text().splitlines()) == set(), REWRITE


def test_the_command_line_reference_is_current():
    assert CLI_PAGE.read_text() == cli_page(), REWRITE


def test_the_references_name_everything():
    python, schedules = ((ROOT / "docs" / page).read_text() for page in ("python.md", "schedules.md"))
    methods = [name for name in vars(jobtick.Scheduler) if name[0] != "_"]
    assert [name for name in (*jobtick.__all__, *methods) if f"`{name}" not in python] == []
    assert [name for name in FIELDS if f"`{name}`" not in schedules] == []
