import re
from datetime import UTC, datetime
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from jobtick import Schedule
from jobtick.testing import run_until, set_time

DOCS = Path(__file__).parents[2] / "docs/reference"


def scrape(client):
    answer = client.get("/metrics")
    assert answer.status_code == 200
    families = text_string_to_metric_families(answer.text)
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def seconds(hour):
    return datetime(2020, 3, 1, hour, tzinfo=UTC).timestamp()


def test_metrics_parse_and_tell_what_happened(client, jobs):
    awkward = 'say "hi"\\n} 1 # ü'
    set_time(jobs, "2020-03-01T00:30Z")
    jobs.upsert_schedule(awkward, cron="0 * * * *", task="os:getpid")
    jobs.upsert_schedule("report", cron="0 2 * * *", task="math:sqrt", args=[-1], attempts=2)
    set_time(jobs, "2020-03-01T01:00:03Z")
    run_until(jobs, "2020-03-01T03:30Z")
    jobs.trigger("report")

    expected = {
        ("jobs_redis_up",): 1,
        ("jobs_runs_total", "succeeded"): 3,
        ("jobs_runs_total", "failed"): 1,
        ("jobs_runs_total", "missed"): 0,
        ("jobs_run_lateness_seconds_bucket", "1.0"): 3,
        ("jobs_run_lateness_seconds_bucket", "5.0"): 4,
        ("jobs_run_lateness_seconds_sum",): 3,
        ("jobs_attempt_duration_seconds_count",): 5,
        ("jobs_queue_depth", "jobs"): 1,
        ("jobs_processes", "worker"): 0,
        ("jobs_problems", "failed"): 1,
        ("jobs_schedule_last_success_timestamp_seconds", awkward): seconds(3),
        ("jobs_schedule_next_slot_timestamp_seconds", awkward): seconds(4),
        ("jobs_schedule_failing", "report"): 1,
    }
    found = scrape(client)
    assert {key: found[key] for key in expected} == expected


def test_labels_stop_at_the_cap_and_keep_the_failing(client, jobs):
    set_time(jobs, "2020-03-01T00:00Z")
    jobs.upsert_schedules(Schedule(f"digest:{n}", at="2900-01-01") for n in range(1200))
    jobs.upsert_schedule("zz-failing", every="1d", task="math:sqrt", args=[-1], attempts=1)
    run_until(jobs, "2020-03-01T00:01Z")
    found = scrape(client)
    assert sum(key[0] == "jobs_schedule_failing" for key in found) == 1000
    assert found["jobs_schedule_failing", "zz-failing"] == 1
    assert found["jobs_schedules_unlabelled",] == 201


def test_a_scrape_says_that_redis_is_down(client, server):
    server.stop()
    assert scrape(client) == {("jobs_redis_up",): 0}


def test_the_docs_and_the_alert_rules_name_the_metrics_that_exist(client):
    served = set(re.findall(r"^# TYPE (\w+)", client.get("/metrics").text, re.MULTILINE))

    def named_in(file):
        return {name.removesuffix("_bucket") for name in re.findall(r"\bjobs_\w+", (DOCS / file).read_text())}

    assert named_in("metrics.md") == served
    assert named_in("../../deploy/prometheus/alert-rules.yml") <= served
