"""Plants a secret in every place that takes one, and looks for them in all that leaves. Every secret is made up."""

import gzip
import json
import re
from base64 import b64encode
from pathlib import Path
from urllib.parse import quote

import httpx
import pytest
from redis import Redis

from jobtick import Scheduler, call
from jobtick.runtime.embedded import EmbeddedServer
from leaks.leaky_calls import Account, Card, Login, Text, pay, unlock
from support.dashboard import dashboard_client
from support.processes import environment
from support.waiting import wait_for, wait_for_state

PLACES = (
    "worker database redis token notify route watchping hook env envurl file argument nested argumenturl flag "
    "command stdin ping description reason lock external changed field private bytes subclass rest early alias "
    "earlier later long imported tuple fetched header"
)
# No pattern knows these, and each differs from all the others.
S = {place: f"zq{place}qz" for place in PLACES.split()}
ORDINARY = [
    'key="uploads/2026/a1b2c3d4e5f6"',
    "/v1/webhooks/events",
    "https://example.com/ping/status",
    "reset password: 42 users",
    "/srv/exports/orders-2026-12-25.csv",
    "0b9e3c1a-7f52-4d11-8a3b-0123456789ab",
    "9fceb02d0ae598e95dc970b74767f19372d61af8",
    "s3://bucket/cus_N4f2aB7x/report.pdf",
]
NOTE = ", ".join(ORDINARY)
IDLE = {"cron": "0 0 1 1 *", "attempts": 1}


@pytest.fixture
def url(tmp_path_factory):
    with EmbeddedServer(tmp_path_factory.mktemp("server")) as server, Redis.from_url(server.url) as admin:
        admin.config_set("requirepass", S["redis"])
        yield server.url.replace("unix://", f"unix://:{S['redis']}@")
        admin.config_set("requirepass", "")


def define_command(jobs, webhook, tmp_path, secret):
    (tmp_path / "a.env").write_text(f"PLAIN={S['file']}\n")
    jobs.upsert_schedule(
        "dump",
        command=f'read line; true --password {S["command"]}; env; echo {S["command"]} ${{line#*=}} "$NOTE"; '
        "echo $API_TOKEN $PLAIN $DB_PASSWORD $(echo $REPLICA | cut -d: -f3 | cut -d@ -f1) $NOTE; exit 3",
        env={"API_TOKEN": secret, "REPLICA": f"postgres://me:{S['envurl']}@db/shop", "NOTE": NOTE},
        env_file=tmp_path / "a.env",
        stdin=f"token={S['stdin']}\n",
        ping_url=f"{webhook.url}/{S['ping']}",
        description=f"See https://me:{S['description']}@example.com/",
        lock=f"postgres://me:{S['lock']}@db",
        **IDLE,
    )


def payment():
    account = Account(user="ann", password=S["field"])
    account._token = S["private"]
    card, login = Card("Ann Lee", S["bytes"].encode()), Login("ann", S["tuple"])
    return call(pay, account, card, login, Text(S["subclass"]), S["rest"])


def pass_by_position(jobs):
    """No worker has started, so nothing in Redis names the parameters of the tasks that are given by name."""
    jobs.upsert_schedule("portal", task="login", args=["ann" * 200, S["long"]], **IDLE)
    jobs.upsert_schedule("portal", task="login", args=["ann", S["earlier"]], **IDLE)
    failing = [jobs.trigger("portal"), jobs.enqueue("sign_in", args=["ann", S["alias"]], attempts=1)]
    jobs.upsert_schedule("portal", task="login", args=["ann", S["later"]], **IDLE)
    return [*failing, jobs.enqueue("leaks.leaky_calls:connect", args=["db1", S["imported"]], attempts=1)]


def found_in(told):
    """Also in Base64, as bytes are shown."""
    return {
        (place, where)
        for place, secret in S.items()
        for spelling in [re.compile(f"zq2?{place}qz|{re.escape(b64encode(secret.encode()).decode())}")]
        for where in told
        if spelling.search(told[where])
    }


def output_of(commands, fork_server, env, folder):
    program = str(Path(__file__).with_name("many_commands.py"))
    done = fork_server.run([program], environment(env), folder, json.dumps(commands), 120)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def pages(address):
    """Each page that a link leads to, and its twin in the API."""
    found, waiting = {}, ["", "metrics", "api/status", "api/schedules", "api/limits", "api/hours"]
    with httpx.Client(base_url=address, auth=("me", S["token"]), trust_env=False) as client:
        while waiting:
            if (path := waiting.pop()) not in found:
                answer = client.get(path)
                assert answer.status_code in (200, 404), path
                found[path] = answer.text
                links = re.findall(r'href="\./(?!static|minute|runs\?)([^"#]*)', answer.text)
                waiting += (start + link.replace("&amp;", "&") for link in links for start in ("", "api/"))
                waiting = [
                    each for each in waiting if not each.startswith("api/override")
                ]  # which takes a POST
    return found


@pytest.mark.long
@pytest.mark.parametrize("per_process", [1, pytest.param(10, marks=pytest.mark.long)])
def test_no_planted_secret_leaves_and_ordinary_text_stays_readable(
    url, program_env, spawn, cli, fork_server, webhook, tmp_path, per_process
):
    # As under the shipped units, all processes have one environment.
    program_env |= {
        "DB_PASSWORD": S["worker"],
        "DATABASE_URL": f"postgres://me:{S['database']}@db/shop",
        "STORED_BACKWARDS": S["hook"][::-1],
        "JOBS_WEB_TOKEN": S["token"],
        "JOBS_NOTIFY": f"{webhook.url}/{S['notify']}",
        "JOBS_ROUTE": f"db={webhook.url}/{S['route']}",
        "JOBS_PING": f"{webhook.url}/{S['watchping']}",
        "RECEIVER": webhook.url,
    }
    web = spawn("web", "--port", 0)
    with Scheduler(url) as jobs:
        failing = pass_by_position(jobs)
        jobs.upsert_schedule("billing", task=payment(), keep_result=True, **IDLE)
        paid = jobs.trigger("billing")
        waiting = jobs.enqueue(call(unlock, "door 7", S["early"]), queue="unserved")
    # The dashboard has neither function, and no worker has told it of them.
    address = re.search(r"http://\S+", web.wait_for_output("started"))[0]
    with httpx.Client(base_url=address, auth=("me", S["token"]), trust_env=False) as client:
        early = {run.id: client.get("api/run", params={"id": run.id}) for run in (paid, waiting)}
    assert found_in({id: answer.text for id, answer in early.items()}) == set()
    assert early[waiting.id].json()["args"] == ["door 7", "***"]

    sizes = ("--concurrency", 1, "--per-process", per_process)
    worker = spawn("worker", "--import", "leaks.leaky_app", "--show-output", "--forward-logs", *sizes)
    watch = spawn("watch", "--interval", "100ms")
    account = {"password": S["nested"], "url": f"ftp://me:{S['argumenturl']}@host", "note": NOTE}
    account["headers"] = [("X-Api-Key", S["header"])]
    given = {"args": ["--token", S["flag"]], "kwargs": {"api_key": S["argument"], "account": account}}
    with Scheduler(url) as jobs:
        define_command(jobs, webhook, tmp_path, S["env"])
        jobs.upsert_schedule("nightly", task="charge", **given, **IDLE)
        runs = [jobs.trigger("dump"), jobs.trigger("nightly"), jobs.enqueue("charge", attempts=1, **given)]
        jobs.upsert_schedule("settings", keep_result=True, **IDLE)
        jobs.upsert_schedule("check_settings", follows="settings", keep_result=True)
        read = jobs.trigger("settings")
        wrapped = ("sh", "-c", "echo $DB_PASSWORD $API_KEY; exit 1")
        every = ("--every", "1m", "--deadline", "1m", "--env", f"API_KEY={S['external']}")
        assert S["external"] in cli("exec", "wrapped", *every, "--", *wrapped).stdout  # it passes through
        for run in [*runs, *failing]:
            wait_for_state(jobs, run, "failed")
        wait_for(lambda: len({each["schedule"] for each in webhook.alerts("failed")}) == 7)
        # Programs get all of it.
        account, card, *words = wait_for_state(jobs, paid, "succeeded").result
        assert (account._token, card.api_key) == (S["private"], S["bytes"].encode())
        assert words == [Login("ann", S["tuple"]), S["subclass"], (S["rest"],)]
        assert jobs.get_run(failing[1].id).args == [
            "ann",
            S["alias"],
        ]
        assert wait_for_state(jobs, read, "succeeded").result["address"] == f"db {S['hook']}"
        [follower] = wait_for(lambda: jobs.runs("check_settings", state="succeeded"))
        assert follower.result is True
        define_command(jobs, webhook, tmp_path, S["changed"])
        jobs.retry(runs[0].id, latest=True)
        wait_for(lambda: len((run := jobs.get_run(runs[0].id)).attempts) == 2 and run.state == "failed")
        jobs.pause("dump", reason=f"{S['changed']} and password={S['reason']} have leaked")
        jobs.pause("portal", reason=f"{S['later']} has expired")
        jobs.silence("nightly", "1h", reason=f"{S['argument']} was revoked")
        stored = [
            jobs.logs(runs[0].id, 1),
            *(jobs.logs(run.id) for run in [*runs, *failing, paid, follower, *jobs.runs("wrapped")]),
        ]

    (tmp_path / "jobs.toml").write_text(cli("export").stdout.replace("zq", "zq2").replace("qz", "qz2"))
    commands = [["list"], ["check"], ["runs"], ["audit"], ["workers"], ["sync", "jobs.toml", "--dry-run"]]
    commands += [["check", "--json"], ["sync", "jobs.toml", "--dry-run", "--json"], ["show", "nightly"]]
    commands += [["show", "dump"], ["logs", "dump"], ["logs", "charge"], ["trigger", "nightly", "--wait"]]
    commands += [["show", "portal"], ["show", "billing"], ["trigger", "settings", "--wait"]]
    told = pages(address) | output_of(commands, fork_server, program_env, tmp_path)
    assert worker.stop() == 0
    told |= {"worker": worker.output, "watchdog": watch.output, "web": web.output, "stored": "".join(stored)}
    for path, body in webhook.received:
        text = (gzip.decompress(body) if body.startswith(b"\x1f\x8b") else body).decode(errors="replace")
        told[path] = told.get(path, "") + text

    assert found_in(told) == set()
    assert '["ann", "***"]' in told["show portal"] and '["ann", "***"]' in told["audit"]
    assert 'leaks.leaky_calls:connect("db1", "***")' in told["runs"]
    for where in ("trigger settings --wait", f"api/run?id={read.id}", f"api/run?id={follower.id}"):
        assert "db ***" in told[where] and "as read" in told[where], where
    assert told[f"api/run?id={read.id}"].count("***") == 5  # also inside bytes
    for where in ("show billing", "schedule?id=billing", f"run?id={paid.id}"):
        assert "Ann Lee" in told[where] and "types" not in told[where], where
    assert "JOBS_RUN_ID=" in stored[0] and not re.search("JOBS_(WEB_TOKEN|NOTIFY|ROUTE)", stored[0])
    assert "Exit status 3" in told[f"/{S['ping']}/fail"] and "hook-failed" in told["worker"]
    readers = ["logs dump", "logs charge", "show nightly", "worker", "watchdog", f"/{S['notify']}"]
    readers += ["/api/1/envelope/", "/v1/traces", *(f"api/run?id={quote(run.id)}" for run in runs)]
    for where in readers:
        assert NOTE in told[where].replace("\\", ""), where


def test_reveal_json_and_export_give_what_is_stored(jobs, cli, tmp_path):
    fields = {"command": f"sync --token {S['command']}", "env": {"API_TOKEN": S["env"]}}
    jobs.upsert_schedule("dump", **fields, **IDLE)
    for words in (["show", "dump", "--reveal"], ["show", "dump", "--json"], ["export"]):
        printed = cli(*words).stdout
        assert S["command"] in printed and S["env"] in printed
    (tmp_path / "jobs.toml").write_text(printed)
    assert "1 unchanged" in cli("sync", "jobs.toml").stdout


def test_an_earlier_attempt_is_shown_with_its_own_definition_for_as_long_as_its_run_is_kept(url, worker):
    worker()
    with Scheduler(url) as jobs:

        def define(word):
            fields = {"command": f"echo {word} $API_TOKEN; false", "env": {"API_TOKEN": S[word]}}
            jobs.upsert_schedule("dump", keep_failed=1, **fields, **IDLE)

        define("env")
        run = wait_for_state(jobs, jobs.trigger("dump"), "failed")
        define("changed")
        jobs.retry(run.id, latest=True)
        wait_for(lambda: len((now := jobs.get_run(run.id)).attempts) == 2 and now.state == "failed")
        first, second = (dashboard_client(url).get(f"/api/run?id={run.id}&attempt={n}").json for n in (1, 2))
        assert (first["output"], first["definition"]["command"]) == (
            "env ***\n",
            "echo env $API_TOKEN; false",
        )
        assert (second["output"], second["changes"]) == ("changed ***\n", {})
        assert set(first["changes"]) == {"command", "env"} and not first["outdated"]

        wait_for_state(jobs, jobs.trigger("dump"), "failed")
        with Redis.from_url(url) as redis:
            assert jobs.get_run(run.id) is None and not redis.exists("jobs:retired")
