"""Importing again with the present code must not make a second schedule."""

import json
import re

import pytest

FILES = {
    "my.crontab": r"""
30 3 * * * cd /srv && ./manage.py clearsessions >> log 2>&1  # nightly
@Daily job
@daily job
-0 3 * * * -n /bin/echo hi
0 3 * * * -n PGPASSWORD=x pg_dump
0 4 * * * LANG=C PGPASSWORD='x' pg_dump shop
0 5 * * * TOKEN=x && job
0 5 */2 * MON date +\%F \\%one%two\%%
1~9 * * * * flock -n /l cat%
0 6 * * * cat%%
0 7 * * * echo \
CRON_TZ=asia/tokyo
@daily job
""",
    "crontabs/ann": "@daily tidy\n",
    "crontabs/bob": "@daily tidy\n",
    "cron.d/purge": "0 3 * * * www-data purge\n0 3 * * * root purge\n",
    "anacrontab": "1 5 cron.daily run-parts /etc/cron.daily\n",
    "dump@.timer": "[Timer]\nOnCalendar=daily\n",
    "dump@.service": "[Service]\nUser=backup\nEnvironmentFile=/etc/dump\nExecStart=dump %i\n",
    "job.yaml": """
kind: CronJob
metadata: {name: report, namespace: ops}
spec: {schedule: "@daily", jobTemplate: {spec: {template: {spec: {containers: [{image: app}]}}}}}
""",
}


@pytest.mark.long
def test_every_entry_keeps_the_id_that_the_released_importer_gave_it(released, present, tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)

    def ids(release):
        output = release.cli("import", ".", "--instance", "eu", "--json")
        entries = json.loads(re.search(r"^\[.*^\]", output, re.DOTALL | re.MULTILINE)[0])
        return [(entry["source"], entry["line"], entry["schedule"]["id"]) for entry in entries]

    before = ids(released)
    assert len(before) == 19 and ids(present) == before
