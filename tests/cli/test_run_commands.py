import json

import pytest

from support.waiting import wait_for_state


def test_trigger_wait_prints_the_output_and_exits_as_the_run_ends(cli, jobs, worker, tmp_path):
    worker()
    jobs.upsert_schedule(
        "a", cron="@yearly", command="echo try $JOBS_ATTEMPT; test -e fixed", attempts=2, backoff="0s"
    )
    failed = cli("trigger", "a", "--wait")
    assert (failed.returncode, failed.stdout) == (1, "try 1\ntry 2\n")
    assert "Exit status 1." in failed.stderr

    (tmp_path / "fixed").touch()
    retried = cli("retry", "a", "--wait")
    assert (retried.returncode, retried.stdout) == (0, "try 3\n")
    assert cli("logs", "a").stdout == "try 1\ntry 2\ntry 3\n"
    [run] = json.loads(cli("runs", "a", "--json").stdout)
    assert cli("logs", run["id"], "--attempt", "2").stdout == "try 2\n"
    assert json.loads(cli("logs", "a", "--json").stdout)[2]["output"] == "try 3\n"
    assert cli("logs", "a", "--attempt", "9").returncode == 1

    assert (run["state"], run["reason"], run["slots"], run["manual"]) == ("succeeded", None, 1, True)
    assert [(each["error"], each["exit_code"]) for each in run["attempts"]] == [("Exit status 1.", 1)] * 2 + [
        (None, 0)
    ]
    assert all(
        time.endswith("Z")
        for time in (
            run["scheduled_for"],
            run["attempts"][0]["started_at"],
            run["attempts"][0]["finished_at"],
        )
    )


@pytest.mark.parametrize(("command", "status"), [("true", 0), ("false", 1)])
def test_trigger_wait_knows_the_end_of_a_run_that_the_history_does_not_keep(
    cli, jobs, worker, command, status
):
    worker()
    jobs.upsert_schedule("a", cron="@yearly", command=command, attempts=1, keep_succeeded=0, keep_failed=0)
    assert cli("trigger", "a", "--wait").returncode == status


def test_a_skipped_trigger_exits_1_and_cancel_clears_the_way(cli, jobs):
    jobs.upsert_schedule("a", cron="@yearly")
    first = json.loads(cli("trigger", "a", "--json").stdout)
    skipped = cli("trigger", "a")
    assert skipped.returncode == 1
    assert first["id"] in skipped.stdout
    assert cli("trigger", "a", "--force").returncode == 0
    assert cli("cancel", "a").stdout.count("cancelled") == 2
    assert cli("cancel", "a").returncode == 1


def test_backfill(cli, jobs, worker, ledger):
    worker(concurrency=2)
    jobs.upsert_schedule("record", cron="0 9 * * *", tz="Asia/Tashkent")
    made = json.loads(
        cli(
            "backfill", "record", "--from", "2024-10-01", "--to", "2024-10-03T09:00", "--force", "--json"
        ).stdout
    )
    assert [run["scheduled_for"] for run in made] == [f"2024-10-0{day}T04:00:00Z" for day in (1, 2, 3)]
    assert [entry["run"] for entry in ledger.wait(3)] == [run["id"] for run in made]


def test_the_table_of_runs_gives_reasons_and_keeps_an_error_on_its_line(cli, jobs, worker):
    worker()
    wait_for_state(jobs, jobs.enqueue("sys:exit", args=["\x1b[2J\nboom"], attempts=1), "failed")
    _, row = cli("runs", "sys:exit").stdout.splitlines()
    assert r"its only attempt failed; SystemExit: \x1b[2J boom" in row
    assert cli("list", "--failed").stdout.splitlines()[1].startswith("sys:exit")
    assert cli("runs", "nothing").returncode == 1
