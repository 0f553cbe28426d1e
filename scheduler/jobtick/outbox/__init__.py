"""Changes that reach Redis if and only if a database transaction commits. Django and SQLAlchemy each add a table."""
