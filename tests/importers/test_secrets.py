import pytest

from jobtick.formats.importers import render
from jobtick.formats.importers.entry import Options
from jobtick.formats.importers.sources import import_paths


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
