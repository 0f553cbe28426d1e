"""Runs the tests that are in the project, as its developers would."""

import re

import pytest

pytestmark = pytest.mark.parametrize(
    "engine",
    [pytest.param("sqlite", marks=pytest.mark.long), pytest.param("postgres", marks=pytest.mark.slow)],
)


@pytest.fixture(autouse=True)
def the_redis_of_the_settings_hears_nothing(redis, database, project):
    project.env["UPSERT_AT_IMPORT"] = "1"
    database["CONN_MAX_AGE"] = None
    before = redis.info()["total_connections_received"]
    yield
    assert redis.info()["total_connections_received"] == before


@pytest.mark.parametrize("app", ["shop", "billing"])
def test_under_djangos_runner(project, app):
    written = len(re.findall(r"def test_", (project.folder / app / "tests.py").read_text()))
    assert f"Ran {written} tests" in project.manage("test", app).stderr


def test_under_pytest_django(project):
    assert "6 passed" in project.python("-m", "pytest", "shop/with_pytest.py").stdout


@pytest.mark.slow
def test_in_parallel(project):
    project.manage("test", "shop", "--parallel", "2")
