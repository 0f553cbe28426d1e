import json
import os
import subprocess
import sys

import pytest

from jobtick.errors import MissingExtraError
from jobtick.importers import together
from jobtick.importers.entry import Options
from jobtick.importers.sources import import_paths
from jobtick.testing import run_until, set_time


def cronjob(*containers, schedule="0 4 * * *", job=None, **spec):
    pod = {"containers": list(containers) or [{"name": "main", "image": "app", "command": ["job"]}]}
    template = {"spec": {**(job or {}), "template": {"spec": pod}}}
    spec = {"schedule": schedule, "jobTemplate": template, **spec}
    return {"apiVersion": "batch/v1beta1", "kind": "CronJob", "metadata": {"name": "job"}, "spec": spec}


@pytest.fixture
def one(imported):
    def one(document):
        text = document if isinstance(document, str) else json.dumps(document, indent="\t")
        (entry,) = imported("job.yaml", text)
        return entry

    return one


@pytest.mark.parametrize(
    ("document", "fields"),
    [
        (cronjob(), {"attempts": 7, "overlap": "allow", "backoff_max": "6m"}),
        (cronjob(job={"backoffLimit": 0}), {"attempts": 1}),
        (cronjob(job={"backoffLimit": 500}), {"attempts": 100}),
        (cronjob(schedule="CRON_TZ=Asia/Tokyo 5/20 ? * * ?"), {"cron": "5/20 * * * *", "tz": "Asia/Tokyo"}),
        (cronjob(schedule="@every 1h30m"), {"every": "1h30m"}),
        (cronjob(schedule="*/5 * * * *", startingDeadlineSeconds=3600), {"deadline": "4m59s"}),
        (cronjob(schedule="*/5 * * * *", startingDeadlineSeconds=100), {"deadline": "1m40s"}),
        (cronjob(suspend=True, failedJobsHistoryLimit=0), {"paused": True, "keep_failed": 0}),
        ({"kind": "List", "items": [{"kind": "Secret"}, cronjob() | {"status": {}}]}, {"command": ["job"]}),
        (
            cronjob({"name": "sql-proxy", "command": ["proxy"]}, {"name": "app", "command": ["work"]}),
            {"command": ["work"]},
        ),
    ],
)
def test_a_cronjob_s_meaning_is_carried(one, document, fields):
    assert fields.items() <= one(document).schedule.to_dict().items()


def test_only_defined_variables_are_filled_in_and_secrets_come_from_the_worker(one):
    env = [
        {"name": "HOST", "value": "db"},
        {"name": "PW", "valueFrom": {"secretKeyRef": {"name": "db", "key": "pw"}}},
        {"name": "API_TOKEN", "value": "hunter2"},
        {"name": "URL", "value": "pg://u:$(PW)@$(HOST)"},
    ]
    args = ['echo "$URL" "$@"', "sh", "$(HOST)", "$$(HOST)", "$(date +%F)", "$(NONE)", "$(API_TOKEN)", "*"]
    entry = one(cronjob({"image": "app", "command": ["sh", "-c"], "args": args, "env": env}))
    assert "hunter2" not in f"{entry.schedule.to_dict()}{entry.messages}"
    worker = {"PATH": os.environ["PATH"], "PW": "p w", "API_TOKEN": "t", **entry.schedule.env}
    printed = subprocess.check_output(entry.schedule.command, shell=True, env=worker, text=True)
    assert printed == "pg://u:p w@db db $(HOST) $(date +%F) $(NONE) t *\n"


def test_a_container_with_no_command_gets_its_variables_through_docker(one):
    env = [{"name": "A", "value": "1"}, {"name": "B", "valueFrom": {"secretKeyRef": {}}}]
    entry = one(cronjob({"image": "app:1", "workingDir": "/w", "args": ["x"], "env": env}))
    assert " ".join(entry.schedule.command) == "docker run --rm --env A=1 --env B --workdir /w app:1 x"


def test_anchors_and_merges_work_and_scalars_stay_text(one):
    entry = one("""
base: &base {image: app, command: [job, 010, no, 1:30]}
kind: CronJob
metadata: {name: 2024}
spec:
  schedule: 0 4 * * *
  jobTemplate: {spec: {template: {spec: {containers: [{name: a, <<: *base}]}}}}
""")
    assert (entry.schedule.id, entry.schedule.command) == ("2024", ["job", "010", "no", "1:30"])


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
DOUBLING = [{"name": f"V{n}", "value": f"x$(V{n - 1})$(V{n - 1})"} for n in range(60)]


@pytest.mark.parametrize(
    ("document", "reason"),
    [
        (ALIAS_BOMB, "aliases repeat too much"),
        ("a: &a [*a]", "no finished anchor"),
        ("[" * 1_000_000, "nest"),
        ("".join(" " * depth + "a:\n" for depth in range(100)), "nested more than 64"),
        ("#" * (8 * 2**20 + 1), "limit of 8 MiB"),
        ("a: !!python/object/apply:os.getpid []", "Only plain YAML"),
        ("kind: CronJob\nmetadata:\n  name: {{ .Release.Name }}\n", "Helm"),
        ("kind: CronJob\nspec:\n  schedule: */5 * * * *\n", "in quotes"),
        ("```yaml\nkind: CronJob\n```", "Markdown"),
        ("kind: CronJob\nspec:\n\tschedule: x\n", "tab"),
        (cronjob({"command": ["jobtick"], "args": ["exec", "a", "--cron", "@daily", "--", "a"]}), "twice"),
        (cronjob() | {"kind": "CronJobs"}, 'its kind is "CronJobs"'),
        (cronjob(schedule="0 0 4 * * *"), "5 fields"),
        (cronjob(timeZone="Europe/Istambul"), "Europe/Istanbul"),
        (cronjob(concurrencyPolicy="Never"), "concurrencyPolicy"),
        (cronjob(job={"backoffLimit": -1}), "backoffLimit"),
        (cronjob({"image": "app", "command": "job now"}), "command must be a list"),
        (cronjob({"image": "--privileged"}), "has no command"),
        (cronjob({"image": "app", "env": DOUBLING}), "characters"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_what_cannot_be_carried_says_why(one, document, reason):
    entry = one(document)
    assert entry.outcome == "not carried" and reason in entry.messages[0]


def test_without_pyyaml_the_message_names_the_extra(one, monkeypatch):
    monkeypatch.setitem(sys.modules, "yaml", None)
    with pytest.raises(MissingExtraError, match=r"\[k8s\]"):
        one(cronjob())


def an_object(kind, name, namespace=None, **data):
    return {"kind": kind, "metadata": {"name": name, "namespace": namespace}, "data": data}


def from_secret(name, secret):
    return {"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": "pw"}}}


@pytest.fixture
def secrets(monkeypatch, tmp_path):
    """The worker's folder of variables."""
    monkeypatch.setattr(together, "ENV_FOLDER", str(tmp_path / "env"))
    (tmp_path / "env").mkdir()
    return tmp_path / "env"


@pytest.fixture
def run_all(jobs):
    """Run one slot of each entry. Answers how each ended."""

    def run_all(entries):
        set_time(jobs, "2027-01-04T00:00")
        jobs.upsert_schedules([entry.schedule for entry in entries])
        return sorted((run.schedule_id, run.state) for run in run_until(jobs, "2027-01-04T12:00"))

    return run_all


def test_config_maps_in_any_of_the_files_are_filled_in(write, tmp_path):
    container = {
        "command": ["job", "$(APP_LEVEL)", "$(ONE)", "$(NONE)"],
        "envFrom": [{"configMapRef": {"name": "all"}, "prefix": "APP_"}],
        "env": [
            {"name": "APP_MODE", "value": "own"},
            {"name": "ONE", "valueFrom": {"configMapKeyRef": {"name": "all", "key": "MODE"}}},
            {"name": "NONE", "valueFrom": {"configMapKeyRef": {"name": "all", "key": "x", "optional": True}}},
        ],
    }
    write("a.yaml", json.dumps(cronjob(container)))
    maps = [
        an_object("ConfigMap", "all", LEVEL="$(ONE)", MODE="fast", TOKEN="hunter2"),
        an_object("ConfigMap", "all", "elsewhere", LEVEL="wrong"),
    ]
    write("b.yaml", json.dumps(maps))
    (entry,) = import_paths([str(tmp_path)], Options()).entries
    assert entry.schedule.command == ["job", "$(ONE)", "fast", "$(NONE)"]
    assert entry.schedule.env == {"APP_LEVEL": "$(ONE)", "APP_MODE": "own", "ONE": "fast"}
    assert "Left out as secret: APP_TOKEN." in entry.messages


def test_env_from_reaches_a_container_with_no_command(one):
    sources = [{"configMapRef": {"name": "map"}}, *({"secretRef": {"name": n}} for n in ("here", "away"))]
    objects = [an_object("ConfigMap", "map", A="1"), an_object("Secret", "here", PW="aHVudGVyMg==")]
    entry = one([*objects, cronjob({"image": "app", "envFrom": sources})])
    away = "/etc/jobtick/env/secret/away.env"
    assert " ".join(entry.schedule.command) == f"docker run --rm --env-file {away} --env A=1 --env PW app"
    assert entry.schedule.env_file == [away, "-/etc/jobtick/env/job.env"]
    assert away in " ".join(entry.messages) and "aHVudGVyMg" not in repr(entry)


def test_a_reference_to_what_env_from_may_define_is_settled_on_the_worker(one, secrets, run_all, tmp_path):
    (secrets / "secret").mkdir()
    (secrets / "secret/db.env").write_text("HOST=db 1\n")
    command = ["sh", "-c", f'echo "$@" > {tmp_path}/out', "sh", "$(HOST)", "$(UNSET)", "$(date)"]
    entry = one(cronjob({"command": command, "envFrom": [{"secretRef": {"name": "db"}}]}))
    assert run_all([entry]) == [("job", "succeeded")]
    assert (tmp_path / "out").read_text() == "db 1 $(UNSET) $(date)\n"


def test_two_cronjobs_that_take_one_variable_from_different_secrets_never_share_it(
    imported, secrets, run_all, tmp_path, monkeypatch
):
    def job(name):
        container = {
            "command": ["sh", "-c", f"echo $PW > {tmp_path}/{name}"],
            "env": [from_secret("PW", name)],
        }
        return cronjob(container, job={"backoffLimit": 0}) | {"metadata": {"name": name}}

    shop, blog = imported("jobs.yaml", json.dumps([job("shop"), job("blog")]))
    assert '"blog" needs another value of PW' in " ".join(shop.messages)
    assert '"shop" needs another value of PW' in " ".join(blog.messages)
    monkeypatch.setenv("PW", "the worker's")
    (secrets / "shop.env").write_text("PW=the-shop's\n")
    assert run_all([shop, blog]) == [("blog", "failed"), ("shop", "succeeded")]
    assert (tmp_path / "shop").read_text() == "the-shop's\n" and not (tmp_path / "blog").exists()


def test_two_cronjobs_that_take_it_from_the_same_secret_do_not_clash(imported):
    container = {"command": ["job"], "env": [from_secret("PW", "db")]}
    documents = [cronjob(container) | {"metadata": {"name": name}} for name in "ab"]
    for entry in imported("jobs.yaml", json.dumps(documents)):
        assert entry.schedule.env_file.startswith("-") and "another value" not in " ".join(entry.messages)


def test_docker_runs_a_command_in_its_image(imported):
    here = {"name": "NS", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}}
    container = {
        "image": "app",
        "command": ["py", "-u"],
        "args": ["x"],
        "env": [here],
        "imagePullPolicy": "Always",
    }
    document = cronjob(container) | {"metadata": {"name": "job", "namespace": "shop"}}
    (entry,) = imported("job.yaml", json.dumps(document), docker=True, machine="prod")
    assert (
        " ".join(entry.schedule.command)
        == "docker run --rm --pull always --env NS=shop --entrypoint py app -u x"
    )
    assert (entry.schedule.id, entry.schedule.queue) == ("prod/shop/job", "prod")


def test_a_grace_period_and_a_time_to_live_are_named(one):
    document = cronjob(job={"ttlSecondsAfterFinished": 60})
    document["spec"]["jobTemplate"]["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 600
    messages = " ".join(one(document).messages)
    assert "ttlSecondsAfterFinished" in messages and "terminationGracePeriodSeconds" in messages


def test_after_an_outage_only_the_latest_slot_runs(one, jobs, rig):
    jobs.upsert_schedules([one(cronjob(schedule="*/5 * * * *")).schedule])
    rig.tick()
    rig.tick("5m", times=3)
    rig.tick("2m")
    assert [run.scheduled_for.minute for run in rig.work()] == [15]
