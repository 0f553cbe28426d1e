"""Each route against a stand-in that applies its service's limits."""

import json
import sys
import time
from dataclasses import replace
from email.utils import formatdate
from hashlib import sha256
from types import SimpleNamespace

import pytest

from alerting.outcomes import end, register
from jobtick.alerts.alert import Alert
from jobtick.alerts.http import DeliveryError
from jobtick.alerts.routes import command_route, url_routes
from support.listening import HandWatchdog, Listener
from support.waiting import wait_for

SLACK = "https://hooks.slack.com/services/T1/B1/s3cret"
DISCORD = "https://discord.com/api/webhooks/1234/s3cret"
TELEGRAM = "tgram://123456789:s3cret/1"
PAGERDUTY = f"pagerduty://{'k' * 32}@s3cret"
CHATS = [
    SLACK,
    "slack://T1/B1/s3cret",
    "slack://T1/B1/s3cret?blocks=yes",
    "slack://xoxb-1-s3cret/#ops?format=markdown",
    DISCORD,
    "discord://1234/s3cret",
    "discord://1234/s3cret?format=markdown",
    TELEGRAM,
    f"{TELEGRAM}?format=markdown",
]
LINK = "https://jobs.example.com/schedule?id=nightly_backup"
ERROR = "OSError: no_space <left> & *none* to come"


def failure(output="", error=ERROR, schedule="backup", **fields):
    message = f'"{schedule}" failed (its only attempt failed), in run backup-1: {error}\n\n{output}'.rstrip()
    given = {"at": "2027-01-04T04:02:41Z", "incident": "failed-1", "link": LINK, "error": error} | fields
    return Alert(kind="failed", state="firing", schedule=schedule, message=message, **given)


def url_route(url):
    [route] = url_routes(url)
    return route


def recovery(alert):
    return replace(alert, state="resolved", message='"backup" has recovered.', error=None)


@pytest.mark.sampled(16)
@pytest.mark.parametrize("url", [*CHATS, PAGERDUTY])
@pytest.mark.parametrize("filler", ["x", "<&", "я", "😀", "`", "@here ", "\udcff"], ids=ascii)
def test_long_output_is_cut_to_fit_and_keeps_the_error_the_link_and_its_end(services, url, filler):
    url_route(url).send(failure(f"first line\n{filler * 5000}\nlast line"))
    [message] = services.messages
    assert ERROR in message.text
    assert LINK in message.text
    assert "last line" in message.text
    assert "first line" not in message.text


@pytest.mark.parametrize("url", [*CHATS, PAGERDUTY])
def test_a_long_id_and_a_long_error_leave_room_for_the_rest(services, url):
    url_route(url).send(failure("y" * 2000 + "last line", "ValueError: " + "😀&" * 494, "<é>" * 66))
    [message] = services.messages
    assert "ValueError: 😀&" in message.text
    assert LINK in message.text


@pytest.mark.parametrize("url", [*CHATS, PAGERDUTY])
def test_what_fits_is_sent_whole(services, url):
    output = "Traceback:\n    indented <b>line\n\n# not a heading\n[a](b) &amp;"
    url_route(url).send(failure(output, link=None))
    [message] = services.messages
    assert f"in run backup-1: {ERROR}" in message.text
    assert output in message.text
    assert "jobtick failed: backup" in message.text
    assert "None" not in message.text


@pytest.mark.parametrize("url", CHATS)
def test_a_job_mentions_nobody(services, url):
    calls = "@everyone x@here <!channel> <@123> <@&45> @someone"
    url_route(url).send(failure(calls, calls, calls))
    [message] = services.messages
    assert message.mentions == []
    assert message.text.replace("\u200b", "").count(calls) >= 3


def test_a_mention_that_the_url_asks_for_is_kept_and_counted(services):
    url_route("discord://1234/s3cret?ping=@here").send(failure("x" * 3000))
    assert services.messages[0].mentions == ["@here"]


def test_output_cannot_end_discords_code_block(services):
    url_route(DISCORD).send(failure("```\n[click](https://example.com)\n`````"))
    assert services.messages[0].text.count("```") == 2


@pytest.mark.parametrize(
    "url",
    [
        SLACK,
        SLACK.replace("https", "http"),
        DISCORD,
        f"{DISCORD}/slack",
        "https://discordapp.com/api/webhooks/1234/s3cret",
        "https://canary.discord.com/api/v10/webhooks/1234/s3cret/",
    ],
)
def test_slacks_and_discords_own_urls_need_no_extra(services, monkeypatch, url):
    monkeypatch.setitem(sys.modules, "jobtick.alerts.apprise_route", None)
    url_route(url).send(failure())
    assert ERROR in services.messages[0].text


def test_a_discord_url_keeps_its_thread(services):
    url_route(f"{DISCORD}?thread_id=7").send(failure())
    assert len(services.texts("7")) == 1


@pytest.mark.parametrize(
    "url",
    [
        "http://ops.example.com/services/T1/B1/x",
        "http://hooks.slack.com.example.com/services/T1/B1/x",
        "http://ops.example.com/discord.com/api/webhooks/1/x",
        "http://hooks.slack.com/triggers/T1/2/x",
    ],
)
def test_any_other_web_url_gets_the_whole_alert_as_json(services, webhook, monkeypatch, url):
    monkeypatch.setenv("http_proxy", webhook.url)
    alert = failure("x" * 5000)
    url_route(url).send(alert)
    assert (webhook.paths(), webhook.alerts()) == ([url], [vars(alert)])


def test_another_service_gets_what_its_plugin_says_that_it_takes(webhook, monkeypatch):
    from apprise.plugins.custom_json import NotifyJSON

    monkeypatch.setattr(NotifyJSON, "body_maxlen", 160)
    monkeypatch.setattr(NotifyJSON, "title_maxlen", 0)
    url = webhook.url.replace("http", "json")
    url_route(url).send(failure("я" * 2000))
    [text] = [each["message"] for each in webhook.alerts()]
    assert len(text.encode()) <= 160
    assert all(part in text for part in ("backup", ERROR, LINK))

    url_route(f"{url}?overflow=split").send(failure("я" * 200))
    assert "".join(each["message"] for each in webhook.alerts()[1:]).count("я") == 200


@pytest.mark.parametrize("url", [PAGERDUTY, "opsgenie://s3cret"])
def test_a_recovery_resolves_its_own_incident_from_any_watchdog(services, url):
    first, second = failure(), failure(incident="failed-2")
    for alert in (first, second, replace(first, message="Still wrong.", reminder=True)):
        url_route(url).send(alert)
    assert list(services.incidents) == ["failed-1", "failed-2"]
    url_route(url).send(recovery(first))
    assert list(services.incidents) == ["failed-2"]


def test_pagerduty_gets_the_link_and_the_whole_message(services):
    alert = failure("x" * 2000)
    url_route(PAGERDUTY).send(alert)
    event = services.incidents["failed-1"]
    assert event["links"] == [{"href": LINK}]
    assert event["payload"]["custom_details"]["message"] == alert.message


def test_a_key_in_the_url_is_left_as_given(services):
    url_route(f"{PAGERDUTY}?dedup=mine").send(failure())
    assert list(services.incidents) == ["mine"]


@pytest.mark.parametrize(
    "url",
    [
        "firehydrant://s3cret",
        "goalert://example.com/12345678-1234-1234-1234-123456789012",
        "ilert://s3cret",
        "incidentio://source1/s3cret",
        "opsimate://s3cret@example.com",
        "pagertree://int_s3cret123",
        "signl4://s3cret",
        "splunk://route@s3cret",
        "squadcast://s3cret",
    ],
)
def test_other_incident_services_get_one_key_for_a_failure_and_its_recovery(services, monkeypatch, url):
    import requests

    sent, answer = [], requests.Response()
    answer.status_code, answer._content = 200, b"{}"
    monkeypatch.setattr(requests.Session, "send", lambda _, request, **more: sent.append(request) or answer)
    for alert in (failure(), recovery(failure())):
        url_route(url).send(alert)
    opening, closing = (f"{each.url} {each.body}".lower() for each in sent)
    assert "failed-1" in opening
    assert "failed-1" in closing
    assert any(word in closing for word in ("resolve", "close", "recovery"))


SEVERAL = [
    (f"{TELEGRAM}/2", "1", "2"),
    (f"{TELEGRAM}/2?retry=2", "2", "1"),
    (f"{TELEGRAM},tgram://123456789:s3cret/2", "1", "2"),
    ("slack://T1/B1/s3cret/#a/#b", "#a", "#b"),
    ("slack://xoxb-1-s3cret/#a/#b", "#b", "#a"),
]


@pytest.mark.parametrize(("url", "good", "bad"), SEVERAL)
def test_trying_again_reaches_only_the_target_that_refused(services, url, good, bad):
    services.closed_targets, refused = {bad}, []
    for route in url_routes(url):
        try:
            route.send(failure())
        except DeliveryError:
            refused.append(route.key)
        assert "s3cret" not in route.label
    services.closed_targets = set()
    [route] = [each for each in url_routes(url) if each.key in refused]  # as another watchdog would
    route.send(failure())
    assert [each.target for each in services.messages] == [good, bad]


@pytest.mark.parametrize(
    ("url", "count"),
    [
        ("mailto://me:s3cret@example.com?to=a@example.com,b@example.com", 2),
        ("mailto://me:s3cret@example.com/a@example.com", 1),
        ("opsgenie://s3cret/@ann/@bob", 1),
    ],
)
def test_each_recipient_is_a_route_but_the_responders_of_one_incident_are_not(url, count):
    assert len({route.key for route in url_routes(url)}) == count


def test_each_target_goes_on_from_what_its_whole_url_had_been_sent(services, rig):
    routes = url_routes(f"{TELEGRAM}/2")
    whole = Listener(sha256(f"{TELEGRAM}/2".encode()).hexdigest()[:24])
    register(rig, "open", "repaired")
    end(rig, "failed", "open", "repaired")
    HandWatchdog(rig, whole).round(2)
    end(rig, "succeeded", "repaired")
    HandWatchdog(rig, *(SimpleNamespace(route=each) for each in routes)).round(2)
    for chat in ("1", "2"):
        titles = [text.partition("\n")[0] for text in services.texts(chat)]
        assert titles == ["jobtick resolved failed: repaired"]


def test_a_target_that_refuses_holds_up_no_other_and_gets_the_last_word_later(services, spawn, rig):
    services.closed_targets = {"2"}
    watchdogs = [spawn("watch", "--interval", "100ms", "--notify", f"{TELEGRAM}/2") for _ in range(2)]

    def story(chat):
        return [title for text in services.texts(chat) if "backup" in (title := text.partition("\n")[0])]

    rig.jobs.upsert_schedule("backup", cron="@yearly", attempts=1)
    rig.jobs.trigger("backup")
    rig.work("failed")
    wait_for(lambda: story("1") and len(services.refused) >= 3)
    rig.sleep("1s")
    rig.jobs.trigger("backup")
    rig.work()
    wait_for(lambda: len(story("1")) > 1)
    services.closed_targets = set()
    wait_for(lambda: "jobtick resolved failed: backup" in story("2"), timeout=90)
    assert story("1") == story("2") == ["jobtick failed: backup", "jobtick resolved failed: backup"]
    output = "".join(each.output for each in watchdogs)
    assert "delivery-failed" in output
    assert "s3cret" not in output


def test_a_delivery_waits_as_long_as_a_429_asks(services, spawn):
    services.retry_after = ["2"]
    spawn("watch", "--interval", "100ms", "--notify", SLACK, "--url", "unix:///nonexistent/redis.sock")
    wait_for(lambda: services.messages)
    assert services.times[1] - services.times[0] >= 2


@pytest.mark.parametrize(
    ("header", "seconds"), [("1.5", 1.5), ("date", 100), ("soon", 0), ("nan", 0), ("1e9", 3600)]
)
def test_retry_after_is_seconds_or_a_date(services, header, seconds):
    services.retry_after = [formatdate(time.time() + 100, usegmt=True) if header == "date" else header]
    with pytest.raises(DeliveryError, match="429") as caught:
        url_route(DISCORD).send(failure())
    assert caught.value.retry_after == pytest.approx(seconds, rel=0.1)


def test_a_refusal_shows_no_secret(services, cli):
    urls = [SLACK, DISCORD, TELEGRAM, PAGERDUTY, "slack://T1/B1/s3cret"]
    services.retry_after = ["1"] * len(urls)
    result = cli("watch", "--test", env={"JOBS_NOTIFY": " ".join(urls)})
    assert (result.returncode, result.stderr.count("not delivered")) == (1, len(urls))
    assert "s3cret" not in result.stdout + result.stderr


def test_a_command_gets_where_the_alert_is_from(tmp_path):
    dump = f"{sys.executable} -c 'import json, os; print(json.dumps(dict(os.environ)))' > {tmp_path}/env"
    command_route(dump).send(failure(tags=["db", "nightly"], queue="jobs", host="db-1"))
    env = json.loads((tmp_path / "env").read_text())
    values = [env[f"JOBS_ALERT_{name}"] for name in ("LINK", "TAGS", "GROUP", "QUEUE", "HOST")]
    assert values == [LINK, "db,nightly", "", "jobs", "db-1"]
