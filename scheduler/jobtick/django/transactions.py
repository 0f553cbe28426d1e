"""Whether the project has a transaction open, other than the one in which a `TestCase` wraps each test."""

from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper


def in_a_transaction() -> bool:
    return any(map(in_own_transaction, connections.all(initialized_only=True)))


def in_own_transaction(connection: BaseDatabaseWrapper) -> bool:
    return any(not getattr(block, "_from_testcase", False) for block in connection.atomic_blocks)
