"""Every format as editors save it, and as accidents mangle it."""

import random
import re
import tomllib

import pytest

from jobtick.importers import render
from jobtick.importers.entry import Options
from jobtick.importers.sources import import_paths

SAMPLES = {
    "my.crontab": "# tänk\nWHO = 'Åsa'\n5 4 * * mon-fri flock -n /l greet \\%s %hé\n0~9 5 */2 * 1 x\n",
    "cron.d/job": "MAILTO = ops\n*/5 * * * * root [ -x /bin/é ] && /bin/é\n",
    "anacrontab": "HOME = /root\n1 5 daily echo é\n@monthly 9 monthly true\n",
    "job.timer": "[Unit]\nDescription = Résumé\n[Timer]\nOnCalendar = Mon 4:00 UTC\nOnBootSec = 1h\n",
    "job.service": '[Service]\nEnvironment = "A=é b"\nExecStart = -job ${A} \\\n %i $A\nTimeoutSec = 9\n',
    "job.yaml": (
        "kind: CronJob\nmetadata: &m\n  name: job\nspec:\n  schedule: '0 4 * * *'\n  jobTemplate:\n"
        "    metadata: *m\n    spec:\n      template:\n        spec:\n          containers:\n"
        "          - image: app\n            args: [é, $(A)]\n            env: [{name: A, value: b}]\n"
    ),
}
SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16, big-endian": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "no last newline": str.rstrip,
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
    "tabs": lambda text: re.sub(r"(?m)^([^\s-]+) ", "\\1\t", text),
    "odd spacing": lambda text: re.sub(r"(?m)^([^\s-]+) ", r"\1    ", text) + "\n\n",
}


@pytest.fixture
def report_of(write):
    for companion in ("job.timer", "job.service"):
        write(companion, SAMPLES[companion])

    def report_of(name, content):
        path = write(name, content)
        return import_paths([str(path).replace(".service", ".timer")], Options())

    return report_of


@pytest.mark.parametrize("name", SAMPLES)
def test_how_a_file_was_saved_changes_nothing(report_of, name):
    clean = report_of(name, SAMPLES[name]).entries
    assert clean and all(entry.schedule for entry in clean)
    for way, save in SAVED.items():
        assert report_of(name, save(SAMPLES[name])).entries == clean, way


@pytest.mark.parametrize("name", SAMPLES)
def test_a_wrong_encoding_or_size_is_named(report_of, name):
    for content, cause in [(SAMPLES[name].encode("latin-1"), "UTF-8"), (b"#" * 9 * 2**20, "limit")]:
        (entry,) = report_of(name, content).entries
        assert entry.schedule is None and cause in entry.messages[0]


@pytest.mark.sampled(2)
@pytest.mark.parametrize("name", SAMPLES)
def test_a_mangled_file_still_gives_valid_toml_and_a_reason_for_each_loss(report_of, name):
    rng, outcomes = random.Random(name), set()
    pieces = [
        *" \t\n\\%$*/-~@#;:=,'\"[]{}()&|!0179L²\u0665\x1b\x85\xa0",
        "",
        "",
        "\\x00",
        "\\ud800",
        "9" * 5000,
    ]
    for _ in range(400):
        text = SAMPLES[name]
        for _ in range(rng.randint(1, 4)):
            place = rng.randrange(len(text) + 1)
            text = text[:place] + rng.choice(pieces) + text[place + rng.choice([0, 0, 1, 6]) :]
        report = report_of(name, text)
        written = tomllib.loads("".join(render.as_toml(report, None)).encode().decode())
        assert list(written.get("schedules", ())) == [e.schedule.id for e in report.entries if e.schedule]
        assert all(entry.schedule or entry.messages for entry in report.entries), text
        assert all(line.isprintable() for line in render.as_lines(report)), text
        outcomes |= {entry.schedule is None for entry in report.entries}
    assert outcomes == {True, False}
