"""Each form in a real Chromium: on a phone in New York, by keyboard, with a refresh arriving halfway."""

from datetime import UTC, datetime

import pytest

from jobtick import Schedule
from support.browser import expect
from support.waiting import wait_for

pytestmark = pytest.mark.long

YEARLY = "0 0 1 1 *"
NINE_IN_NEW_YORK = datetime(2100, 1, 4, 14, tzinfo=UTC)


class Person:
    def __init__(self, page, address):
        self.page, self.address = page, address
        page.on("dialog", lambda dialog: dialog.accept())

    def open(self, path):
        self.page.goto(self.address + path)

    def tab_to(self, words):
        """The control is reached with the keyboard alone."""
        self.page.wait_for_load_state()
        for _ in range(80):
            self.page.keyboard.press("Tab")
            if self.focus() == words:
                return
        pytest.fail(f"Tab never reaches {words}")

    def focus(self):
        return self.page.evaluate(
            "(document.activeElement.labels?.[0] ?? document.activeElement).firstChild?.textContent.trim()"
        )

    def press(self, words):
        self.tab_to(words)
        self.page.keyboard.press("Enter")

    def submit(self, words=None):
        """With no words, it presses Enter where the focus is."""
        if words:
            self.tab_to(words)
        with self.page.expect_navigation():
            self.page.keyboard.press("Enter")

    def type(self, label, text):
        self.tab_to(label)
        self.page.keyboard.type(text)

    def meet_a_refresh(self):
        focus = self.focus()
        self.page.evaluate("document.querySelector('main').setAttribute('data-old', '')")
        self.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        expect(self.page.locator("main[data-old]")).to_have_count(0)
        assert self.focus() == focus

    def sees(self, *texts):
        for text in texts:
            expect(self.page.locator("main")).to_contain_text(text)
        assert self.page.evaluate("document.documentElement.scrollWidth") == 320, self.page.url

    def was_refused(self):
        wait_for(lambda: self.page.wait_for_timeout(10) or self.page.errors)
        assert all("status of 40" in each for each in self.page.errors)
        self.page.errors.clear()


@pytest.fixture
def person(serve, open_page):
    address = serve().address
    return Person(
        open_page(address, viewport={"width": 320, "height": 640}, timezone_id="America/New_York"), address
    )


def test_an_override_is_previewed_refused_after_anothers_change_saved_and_cleared(jobs, person):
    jobs.upsert_schedule("a", cron="0 3 * * *", tz="Asia/Tashkent")
    person.open("schedule?id=a")
    person.submit("Override…")
    person.type("cron", "9am")
    person.type("Until", "Mon 04 Jan 2100, 09:00:00")
    person.submit()
    person.was_refused()
    expect(person.page.locator("#fault-cron")).to_contain_text("It needs 5 fields")
    expect(person.page.get_by_label("cron")).to_be_focused()
    person.page.keyboard.press("Control+A")
    person.page.keyboard.type("0 5 * * *")
    person.submit()
    person.sees(
        "At 05:00 every day (Asia/Tashkent)", "In yours, America/New_York", "Mon 04 Jan 2100, 09:00:00"
    )
    assert jobs.get_schedule("a").override is None

    person.page.get_by_label("cron").fill("0 6 * * *")
    person.submit("Save the override")
    person.sees("Not saved yet", "At 06:00 every day")
    jobs.upsert_schedule("a", cron="0 4 * * *", tz="Asia/Tashkent")
    person.submit("Save the override")
    person.was_refused()
    person.sees("Someone else has changed", "Now: At 04:00")
    person.submit("Preview")
    person.submit("Save the override")
    person.sees("Overridden by", "Its definition says: At 04:00")
    override = jobs.get_schedule("a").override
    assert (override.fields, override.until) == ({"cron": "0 6 * * *"}, NINE_IN_NEW_YORK)
    person.tab_to("Clear the override")
    person.meet_a_refresh()
    person.submit()
    assert jobs.get_schedule("a").override is None


def test_a_pause_is_extended_and_a_fault_loses_nothing(jobs, person):
    jobs.upsert_schedule("a", cron=YEARLY)
    jobs.pause("a", until="1h")
    person.open("schedule?id=a")
    person.press("Extend the pause…")
    person.type("Until", "9am")
    person.type("Reason", "a long")
    jobs.silence("a", "1h")
    person.meet_a_refresh()
    person.sees("Silenced until")
    person.page.keyboard.type(" story")
    person.submit()
    person.was_refused()
    person.sees("a time in America/New_York")
    expect(person.page.get_by_label("Until")).to_be_focused()
    person.page.keyboard.press("Control+A")
    person.page.keyboard.type("2100-01-04 09:00")
    person.submit()
    stored = jobs.get_schedule("a")
    assert (stored.paused_until, stored.pause_reason) == (NINE_IN_NEW_YORK, "a long story")


def test_a_tag_is_paused_silenced_and_resumed(jobs, person):
    for id in "ab":
        jobs.upsert_schedule(id, cron=YEARLY, tags=["DB"])
    person.open("?tag=db")
    person.press("Pause all with this tag…")
    person.type("Until", "2100-01-04")
    jobs.upsert_schedule("c", cron=YEARLY, tags=["DB"])
    person.meet_a_refresh()
    person.page.keyboard.type(" 09:00")
    person.submit()
    person.sees("Paused 3")
    assert {each.paused_until for each in jobs.get_schedules()} == {NINE_IN_NEW_YORK}
    person.press("Silence all with this tag…")
    person.submit("Silence them")
    assert all(each.silenced_until for each in jobs.get_schedules())
    person.submit("Resume them")
    person.submit("Lift their silence")
    assert not any(each.paused or each.silenced_until for each in jobs.get_schedules())


@pytest.mark.parametrize(("kind", "path"), [("task", "schedule?id=mail"), ("queue", "line?queue=mail")])
def test_a_task_or_a_queue_is_paused_for_longer_and_resumed(jobs, person, kind, path):
    run = jobs.enqueue("mail", queue="mail")
    person.open(path)
    person.press(f"Pause this {kind}…")
    person.type("Until", "1h")
    jobs.enqueue("mail", queue="mail")
    person.meet_a_refresh()
    person.submit()
    person.press(f"Extend the {kind}'s pause…")
    person.type("Until", "2100-01-04 09:00")
    person.submit()
    person.sees(f"the {kind} mail, until Mon 04 Jan 2100, 09:00:00")
    assert "pause" in jobs.get_run(run.id).reason
    person.submit(f"Resume the {kind}")
    assert (jobs.get_run(run.id).reason, person.page.url) == (None, person.address + path)


def test_a_run_is_found_by_an_argument_and_the_time_that_the_page_shows(jobs, person):
    for order in (1234, 5678):
        jobs.cancel(jobs.enqueue("charge", kwargs={"order": order}).id)
    person.open("runs")
    person.type("Ended since", person.page.locator("#runs tbody time").last.inner_text())
    person.type("Ended before", "0s")
    person.type("Key or argument", "order=")
    person.meet_a_refresh()
    person.page.keyboard.type("1234")
    person.submit()
    expect(person.page.locator("#runs .call")).to_have_text(["order=1234"])
    person.open("audit")
    person.type("Action", "Canc")
    person.meet_a_refresh()
    person.submit("Filter")
    expect(person.page.locator(".audit tbody tr")).to_have_count(2)
    assert "action=cancelled" in person.page.url


def test_controls_stay_with_their_row_and_in_their_place(jobs, rig, person):
    def fail(order):
        rig.sleep("1s")
        run = jobs.enqueue("charge", args=[order], attempts=1)
        rig.work("failed")
        return run

    rig.set(datetime.now(UTC).replace(year=2020))
    first = fail(1)
    jobs.upsert_schedules([Schedule(id, cron=YEARLY) for id in "ab"])
    jobs.upsert_schedules([Schedule(id, cron=YEARLY, args=[id]) for id in "ab"])
    person.open("schedule?id=charge")
    person.tab_to("Retry")
    fail(2)
    person.meet_a_refresh()
    assert first.id in person.page.evaluate("document.activeElement.form.action")

    person.open("audit")
    person.press("What changed")
    rig.sleep("1s")
    jobs.upsert_schedules([Schedule(id, cron=YEARLY, kwargs={"new": id}) for id in "ab"])
    person.meet_a_refresh()
    expect(person.page.locator("details[open]")).not_to_contain_text("kwargs")

    run = jobs.trigger("a")
    person.open("schedule?id=a")
    place = person.page.get_by_role("button", name="Run now").bounding_box()
    jobs.cancel(run.id)
    person.meet_a_refresh()
    assert person.page.get_by_role("button", name="Run now").bounding_box() == place
