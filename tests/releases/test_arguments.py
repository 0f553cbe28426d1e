"""Arguments and results that 0.1.0 stored mean what they did."""

import pytest

from releases.release import SECOND

APP = """
import functools
from datetime import date
from decimal import Decimal
import jobtick

def atomic(function):
    return functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))

@jobtick.task(keep_result=True)
@atomic
def bill(user, amount: Decimal, day: date, more: dict):
    return [repr((user, amount, day, more)), jobtick.current_run().last_result, day]
"""
CALL = "call(app.bill, 7, Decimal('9.90'), date(2027, 1, 4), {'b': 1, 'a': 2})"
IMPORTS = (
    "import app; from jobtick import call; from jobtick.testing import drain; from app import Decimal, date"
)


@pytest.mark.long
@pytest.mark.parametrize("commit", [SECOND])
def test_a_stored_call_is_still_converted_and_a_stored_result_is_still_json(
    released, present, allow_scan, redis, tmp_path
):
    (tmp_path / "app.py").write_text(APP)
    released.api(
        IMPORTS, f"jobs.upsert_schedule('a', cron='@yearly', task={CALL})", "jobs.trigger('a'); drain(jobs)"
    )
    (tmp_path / "jobs.toml").write_text(released.cli("export"))
    redis.delete("jobs:alive")  # the ticker in `drain` does not say that it has gone
    allow_scan()
    present.cli("migrate")
    assert "1 unchanged" in present.cli("sync", "jobs.toml")
    seen = present.api(
        IMPORTS, "jobs.trigger('a'); [run] = drain(jobs); print(run.result[0], run.result[1][2:])"
    )
    assert seen == "(7, Decimal('9.90'), datetime.date(2027, 1, 4), {'a': 2, 'b': 1}) ['2027-01-04']\n"
