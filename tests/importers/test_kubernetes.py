import json
import os
import subprocess
import sys

import pytest

from jobtick.errors import MissingExtraError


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
        ("kind: CronJob\nspec:\n\tschedule: x\n", "tab"),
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
