"""Fixtures: a real database of each kind, and an outbox in it."""

import secrets

import pytest

from support.postgres import connect, postgres


@pytest.fixture(scope="session")
def postgres_url():
    with postgres() as url:
        yield url


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.long)])
def database(request, tmp_path):
    """Its URL, as SQLAlchemy writes it."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/app.db?timeout=30"
    url, name = request.getfixturevalue("postgres_url"), f"app_{secrets.token_hex(4)}"
    with connect(url, autocommit=True) as connection:
        connection.execute(f"create database {name}")
    return url.replace("postgresql:///postgres", f"postgresql+psycopg:///{name}")


@pytest.fixture
def shop(database, url):
    from outboxes.shop import Shop

    with Shop(database, url) as shop:
        yield shop


@pytest.fixture
def relay(worker, database):
    """Start a worker that has imported the application."""
    return lambda *args: worker("--import", "outboxes.imported", *args, env={"DATABASE_URL": database})
