import pytest

from jobtick.importers.entry import Options
from jobtick.importers.sources import import_paths


@pytest.fixture
def write(tmp_path):
    """Write a file under the test's folder, and return its path."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)  # overwriting it would wait for the disk
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def imported(write):
    """Write a file and import it. Returns the entries."""

    def imported(name, content, **options):
        return import_paths([str(write(name, content))], Options(**options)).entries

    return imported
