"""The outbox for SQLAlchemy 2: changes that reach Redis if and only if a session's transaction commits."""

from jobtick.errors import MissingExtraError

try:
    import sqlalchemy  # noqa: F401
except ImportError:
    raise MissingExtraError("jobtick.sqlalchemy", "sqlalchemy") from None

from jobtick.sqlalchemy.outbox import Outbox

__all__ = ["Outbox"]
