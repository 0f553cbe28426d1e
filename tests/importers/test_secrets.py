import os

import pytest

from jobtick.importers import render
from jobtick.importers.entry import Options
from jobtick.importers.sources import import_paths
from jobtick.importers.together import env_path


def everything_printed(report):
    return "".join([*render.as_toml(report, None), *render.as_lines(report), str(render.as_json(report))])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("my.crontab", "DB_PASSWORD=hunter2\n@daily job\n"),
        ("my.crontab", "DATABASE_URL=postgres://app:hunter2@db/app\n@daily job\n"),
        ("my.crontab", "export TOKEN=hunter2\n@daily job\n"),
        ("my.crontab", "@daily LANG=C PGPASSWORD='hunter2' pg_dump\n"),
        ("my.crontab", "0 3 * * PGPASSWORD=hunter2 pg_dump\n"),
        ("anacrontab", "MYSQL_PWD=hunter2\n1 5 dump mysqldump\n"),
        ("job.yaml", "kind: Secret\nstringData:\n  a: hunter2: x\n"),
    ],
)
def test_a_secret_variable_is_written_nowhere(write, name, content):
    report = import_paths([str(write(name, content))], Options())
    assert any(entry.messages for entry in report.entries)
    assert "hunter2" not in everything_printed(report)


@pytest.mark.parametrize(
    "command",
    [
        "mysqldump -uroot -phunter2 shop",
        "curl https://me:hunter2@example.com/",
        "curl -u me:hunter2 example.com",
        "curl -H 'Authorization: Bearer hunter2' example.com",
        "curl 'example.com/?token=hunter2&a=b'",
        "cd /srv && job --password hunter2",
    ],
)
def test_a_secret_inside_a_command_is_kept_for_a_file_and_hidden_from_a_screen(write, command):
    report = import_paths([str(write("my.crontab", f"@daily {command}\n"))], Options())
    assert report.entries[0].schedule.command == command
    assert "secret" in report.entries[0].messages[0]
    assert "hunter2" not in "".join(render.as_lines(report)) + everything_printed(render.for_a_screen(report))


def test_a_path_to_a_secret_is_no_secret(imported):
    (entry,) = imported(
        "my.crontab", "TOKEN_FILE=/etc/t\nKEYBOARD=us\n@daily job --password-file=p --token=$T\n"
    )
    assert (entry.schedule.env, entry.messages) == ({"TOKEN_FILE": "/etc/t", "KEYBOARD": "us"}, ())


def test_a_secret_that_is_left_out_may_come_from_a_file_or_from_the_worker(imported):
    first, second = imported("my.crontab", "API_TOKEN=hunter2\n@daily a\n@daily b\n", machine="web1")
    path = f"/etc/jobtick/env/{first.schedule.id}.env"
    assert first.schedule.env_file == f"-{path}" != second.schedule.env_file
    assert f"Set API_TOKEN in {path} on the worker, or in the worker's environment." in first.messages


def test_lines_with_different_values_of_one_secret_need_a_file_each(write):
    path = write("my.crontab", "@daily PGPASSWORD=hunter2 dump a\n@daily PGPASSWORD=hunter3 dump b\n")
    report = import_paths([str(path)], Options())
    for entry, other in zip(report.entries, reversed(report.entries), strict=True):
        assert entry.schedule.env_file == f"/etc/jobtick/env/{entry.schedule.id}.env"
        assert f'"{other.schedule.id}" needs another value of PGPASSWORD' in " ".join(entry.messages)
    assert "hunter" not in everything_printed(report) + repr(report)


def test_an_assignment_that_is_a_command_by_itself_stays(imported):
    (entry,) = imported("my.crontab", "@daily TOKEN=hunter2 && job $TOKEN\n")
    assert entry.schedule.command == "TOKEN=hunter2 && job $TOKEN" and "secret" in entry.messages[0]


def test_each_id_has_a_file_of_its_own_inside_the_folder():
    ids = ["a/b", "a.b", "a//b", "a/./b", "a b", "a_b", "a%20b", "a*b", "ä", "ö", "../a", "/a", "a"]
    paths = {os.path.normpath(env_path(id)) for id in ids}
    assert len(paths) == len(ids)
    assert all(path.startswith("/etc/jobtick/env/") and "*" not in path for path in paths)
