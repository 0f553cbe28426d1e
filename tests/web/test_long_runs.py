"""A long run's page: its steps, its children and their failures."""

import pytest

from jobtick import call, current_run, task
from jobtick.testing import drain
from support.browser import expect
from web.reading import visible

pytestmark = pytest.mark.usefixtures("no_tasks")


@pytest.fixture
def billing(jobs):
    """Gives the id of a run whose children have ended, but for one that is delayed."""

    @task(attempts=1)
    def charge(customer):
        if customer % 10 == 3:
            raise OSError(f"card {customer} was declined")

    @task
    def bill(password):
        run = current_run()
        run.step(f"<b>open</b> {password}", int)
        run.gather("charge", [call(charge, n).options(delay="1d" if n == 29 else None) for n in range(30)])

    id = jobs.enqueue("bill", kwargs={"password": "hunter2-hunter2"}).id
    drain(jobs)
    return id


def test_the_page_shows_steps_children_and_grouped_failures(web, jobs, billing):
    page = visible(web, f"/run?id={billing}")
    assert "<b>open</b> ***" in page and "hunter2" not in page + web.get(f"/api/run?id={billing}").text
    assert "charge: 1 active, 26 succeeded, 3 failed" in page and "29 of 30: 3 failed" in page
    assert "OSError: card … was declined 3 runs" in page
    assert "It was suspended" in page and "the first on record, of 30" in page
    assert 'waiting for the children of "charge", at 29 of 30' in visible(web, "/runs?state=waiting")
    child = jobs.runs(parent=billing)[0]
    assert f"A child of {billing}" in visible(web, f"/run?id={child.id}")


@pytest.mark.long
def test_a_parent_is_cancelled_and_started_afresh_in_a_browser(jobs, billing, serve, open_page):
    page = open_page(f"{serve().address}run?id={billing}")
    page.on("dialog", lambda dialog: dialog.accept())
    expect(page.locator("#steps tbody tr")).to_have_count(2)
    expect(page.locator("#children progress")).to_have_attribute("value", "29")
    page.get_by_role("button", name="Cancel run").click()
    expect(page.locator("#children")).to_contain_text("1 cancelled")
    page.get_by_role("button", name="Retry from the start").click()
    expect(page.locator("#outcome")).to_contain_text("Queued")
    assert jobs.get_run(billing).steps == ()
