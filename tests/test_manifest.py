import random
from datetime import timedelta

import pytest

from jobtick.errors import ScheduleError
from jobtick.formats.jobs_toml import MAX_BYTES, Manifest, dump_manifest, load_manifest
from jobtick.model.schedule import Schedule

CLEAN = '''\
group = "tasks-api"

[defaults]
tz = "Asia/Tashkent"

[schedules.orphan-files]
cron = "30 3 * * *"
start = 2027-01-01T05:00:00
description = """Tozalash
— ночью"""
'''


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(content):
        path = tmp_path / "jobs.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_manifest(path.relative_to(tmp_path))

    return load


def faults(load, content):
    with pytest.raises(ScheduleError) as refusal:
        load(content)
    return str(refusal.value).split("\n")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16-le"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(" = ", "\t=   ").rstrip(),
    ],
    ids=["clean", "bom", "utf-16 with no bom", "utf-16", "crlf", "tabs and no last newline"],
)
def test_a_file_loads_however_it_was_saved(load, content):
    fields = {"tz": "Asia/Tashkent", "start": "2027-01-01T00:00Z", "description": "Tozalash\n— ночью"}
    assert load(content) == Manifest("tasks-api", (Schedule("orphan-files", cron="30 3 * * *", **fields),))


def test_an_empty_file_holds_no_schedules(load):
    assert load("") == Manifest(None, ())


def test_defaults_apply_where_they_fit_and_tables_merge(load):
    manifest = load("""
        [defaults]
        every = "1h"
        env = { A = "1", B = "2" }
        kwargs = { dry = true }
        [schedules.a-task]
        cron = "@daily"
        [schedules.a-command]
        command = "true"
        env = { B = "3" }
    """)
    assert manifest.schedules == (
        Schedule("a-task", cron="@daily", kwargs={"dry": True}),
        Schedule("a-command", every="1h", command="true", env={"A": "1", "B": "3"}),
    )


def test_every_fault_is_reported_once_with_its_place(load):
    lines = faults(
        load,
        """
        [defaults]
        tz = "Europe/Istambul"
        [schedule.typo]
        [schedules.report]
        cron = "61 * * * *"
        atempts = 3
        timeout = 30
        [schedules.fine]
        every = "5m"
        [schedules.reports.daily]
        cron = "@daily"
        """,
    )
    expected = [
        ("jobs.toml: ", 'Did you mean "schedules"?'),
        ("jobs.toml, [defaults]: ", 'Did you mean "Europe/Istanbul"?'),
        ('jobs.toml, schedule "report": ', 'Did you mean "attempts"?'),
        ('jobs.toml, schedule "report": ', "minute: 61"),
        ('jobs.toml, schedule "report": ', "timeout: 30"),
        ('jobs.toml, schedule "reports": ', "An id with a dot needs quotes"),
        ('jobs.toml, schedule "reports": ', "No timing"),
    ]
    for line, (place, fault) in zip(lines, expected, strict=True):
        assert line.startswith(place) and fault in line


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("[schedules.a]\nevery = 5m", "line 2"),
        ("[schedules.a]\nevery = “5m”", "curly quotes"),
        ("[schedules.a]\n[schedules.a]", "only once"),
        ("[schedules.digest:42]", "needs quotes"),
        ('[[schedules]]\nid = "a"', "single brackets"),
        ('tz = "UTC"', "under [defaults]"),
        ('[defaults]\ngroup = "a"', "top of the file"),
        ('[defaults]\nstart = "soon"', "Invalid time for start"),
        ("group = 5", "group: 5"),
        ("[schedules.a]\nevery = '1s'\nargs = '[1,'", "valid JSON"),
        ("# é".encode("latin-1"), "Line 1 is not valid UTF-8"),
        (b"\xef\xbb\xbf\n\n\xe9", "Line 3 is not valid UTF-8."),
        ("\x1b[32mgroup = 'a'", "[32mgroup"),
        ("a = 1\npassword = 'hunter2' x", "line 2, column 22): \"password = '(hidden)' x\""),
        ("```toml\n", '"```toml"'),
        ("a = " + "[" * 100_000, "nested too deeply"),
        ("a." * 500_000 + "a = 1", "nested too deeply"),
        ("a = " + "9" * 5000, "too long"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_malformed_file_is_refused_with_its_cause(load, content, cause):
    (line,) = faults(load, content)
    assert line.startswith("jobs.toml") and cause in line


def test_a_missing_or_oversized_file_is_refused(tmp_path):
    path = tmp_path / "jobs.toml"
    with pytest.raises(ScheduleError, match="No such file"):
        load_manifest(path)
    with path.open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(ScheduleError, match="limit of 64 MiB"):
        load_manifest(path)


def test_a_fault_shows_no_secret(load):
    for line in ('env = { TOKEN = "hunter2\\u0000" }', "env = { TOKEN = hunter2 }", 'ping_url = "hunter2"'):
        assert "hunter2" not in "".join(faults(load, f'[schedules.a]\nevery = "1s"\ncommand = "x"\n{line}'))


def test_a_dump_reads_as_a_person_would_write_it():
    schedules = [Schedule("a", cron="30 3 * * *", attempts=5), Schedule("b:1", every=timedelta(seconds=90))]
    assert "".join(dump_manifest(schedules, "api")) == (
        'group = "api"\n\n[schedules.a]\ncron = "30 3 * * *"\nattempts = 5\n\n[schedules."b:1"]\nevery = "1m30s"\n'
    )


def test_any_schedule_survives_a_dump_and_a_load(load):
    rng = random.Random(5)
    pieces = [*"a.#=[]'\"\\ \t\n\r\x1b\x7f\x85é💡\u2028\ufeff", '"""', "\r\n", "\\n", "a." * 120]

    def text():
        return "".join(rng.choices(pieces, k=rng.randrange(6)))

    def value(depth=0):
        simple = [None, True, 0, -(10**30), 1.5e300, text(), text(), [], {}]
        if depth < 3 and rng.random() < 0.5:
            return rng.choice([[value(depth + 1), value(depth + 1)], {text(): value(depth + 1)}])
        return rng.choice(simple)

    schedules = []
    for number in range(400):
        timing = rng.choice(
            [{"every": "1500ms"}, {"at": "2027-01-01T00:00:00.5"}, {"calendar": ["daily", "1:00"]}]
        )
        task = {"args": [value(), value()], "kwargs": {text(): value()}}
        command = {"command": ["x", text()], "stdin": text(), "env": {"A.b": text()}}
        id = f"{number} " + "".join(filter(str.isprintable, text()))[:100]
        schedules.append(Schedule(id, description=text(), **timing, **rng.choice([task, command])))
    dumped = "".join(dump_manifest(schedules, 'a "group"'))
    assert load(dumped) == Manifest('a "group"', tuple(schedules))
    assert dumped.replace("\n", "").replace("\t", "").isprintable()
