"""No secret leaves in an alert."""

import pytest

from alerting.outcomes import end, register
from jobtick.store.runs.attempts import Outcome

SECRET = "made-up-secret-for-tests"
ENV = {"API_TOKEN": SECRET, "SRC": "/srv/exports"}


@pytest.fixture
def alert_for(rig, ops, watchdog):
    def alert_for(output):
        register(rig, "sync", command="sync", env=ENV)
        end(rig, "failed", "sync", output=output)
        watchdog.round()
        return ops.of()[0]

    return alert_for


def test_output_with_no_secret_is_sent_as_it_is(alert_for):
    output = "\x1b[31m*** cannot stat '/srv/exports/orders.csv'\x1b[0m\n"
    assert alert_for(output).log_tail == output


def test_the_error_of_a_task_is_masked(rig, ops, watchdog):
    rig.jobs.enqueue("login", attempts=1)
    rig.take().abandon(Outcome("failed", "ValueError: {'password': 'x1y2z3'}"))
    watchdog.round()
    [alert] = ops.of()
    assert alert.message.endswith("ValueError: {'password': '***'}")
    assert "x1y2z3" not in repr(alert)


def test_a_tail_that_begins_inside_a_secret_shows_none_of_it(alert_for):
    rest = " " + "." * (2000 - len("for-tests "))
    assert alert_for(SECRET + rest).log_tail == rest


def test_a_tail_that_begins_inside_a_label_shows_none_of_its_line(alert_for):
    rest = "." * (2000 - len("ord: swordfish\n"))
    assert alert_for("password: swordfish\n" + rest).log_tail == rest


def test_a_secret_of_env_that_was_stored_unmasked_is_masked(alert_for):
    assert alert_for(f"denied for {SECRET} in /srv/exports").log_tail == "denied for *** in /srv/exports"
