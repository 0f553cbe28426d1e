import ctypes
import glob
import json
import os
import random
import sys

import pytest

from jobtick import Schedule, ScheduleError
from jobtick.formats.env_file import parse_env, read_env_files
from jobtick.runtime.masking.stream import MaskedStream
from jobtick.testing import run_until
from support.kinds import at_both
from support.secrecy import everything_in, monitored
from support.waiting import wait_for, wait_for_state

SYNTAX = [
    ('A=-a "b c"', '-a "b c"'),
    ("  A \t=  café au lait \t", "café au lait"),
    ("A=", ""),
    ("A==b=c", "=b=c"),
    ("A='one $two\n\\ three'", "one $two\n\\ three"),
    (r'A="say \"hi\" \$5 \\ \n"', r'say "hi" $5 \ \n'),
    ('A="one \\\ntwo"', "one two"),
    ("A=one \\\n  two", "one   two"),
    ("A=b\\ c\\\\d\\ ", "b c\\d "),
    ("A=#b#c\\ #d", "#b#c #d"),
    ("A='b # c'", "b # c"),
    ("A='it'\"'\"'s' fine", "it'sfine"),
    ("# A=1\n; A=2\n\nA=3\nA=${B}", "${B}"),
]


def read(tmp_path, *patterns):
    return {each.name: each.value for each in read_env_files(patterns, str(tmp_path))}


@pytest.mark.parametrize(("text", "value"), [*SYNTAX, ("export A=b", "b"), ("# note \\\nA=b", "b")])
@pytest.mark.parametrize(("ending", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")])
def test_the_syntax(tmp_path, text, value, ending, encoding):
    (tmp_path / "a.env").write_bytes(f"{text}\nZ=last".replace("\n", ending).encode(encoding))
    assert read(tmp_path, "a.env") == {"A": value, "Z": "last"}


def test_whatever_is_accepted_is_read_as_systemd_reads_it(tmp_path):
    if not (
        found := glob.glob("/usr/lib/**/systemd/libsystemd-shared-*.so")
        + glob.glob("/usr/lib*/systemd/libsystemd-shared-*.so")
    ):
        pytest.skip("systemd's library is not installed")
    library, path, dice = ctypes.CDLL(found[0]), tmp_path / "a.env", random.Random(1)
    pieces = ["a", "é", " ", "\t", "'", '"', "\\", "\n", "\nB=", "$", "#", "="]
    texts = ["A=" + "".join(dice.choices(pieces, k=dice.randrange(9))) for _ in range(4000)]
    compared = 0
    for text in [*(text for text, _ in SYNTAX), *texts]:
        try:
            ours = {each.name: each.value for each in parse_env(text)}
        except ScheduleError:
            continue
        if "#" in text and "\\\n" in text:  # before version 254, that continued a comment
            continue
        path.write_text(text)
        lines = ctypes.POINTER(ctypes.c_char_p)()
        assert library.load_env_file(None, bytes(path), ctypes.byref(lines)) == 0
        theirs = []
        while line := lines[len(theirs)]:
            theirs.append(line.decode().split("=", 1))
        assert ours == dict(theirs), text
        compared += 1
    assert compared > 2000


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b"A=1\n\nhunter2hunter2\n", "Line 3 is not NAME=value"),
        (b"A='x\ny'\nhunter2-x=1", "Line 3 is not NAME=value"),
        (b'A=1\nB="hunter2\nC=3\n', "Line 2 opens a quote that is never closed"),
        (b'A="hunter2" # note', "Line 1 has a # after a space"),
        (b"A=hunter2  # note", "Line 1 has a # after a space"),
        ("A=\u201chunter2\u201d".encode(), "Line 1 has curly quotes"),
        (b"A=1\nB=hunter2\xe9", "Line 2 is not valid UTF-8"),
        (b"A=hunter2\0", "NUL bytes"),
        (b"A=" + b"hunter2" * 20_000, "Line 1 has a value of over 100,000 bytes"),
        (b"A=hunter2\n" * 1001, "over 1,000"),
        (b"#" * 2_000_000, "larger than the limit of 1 MiB"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_malformed_file_is_named_with_its_line_and_none_of_its_text(tmp_path, text, words):
    (tmp_path / "a.env").write_bytes(text)
    with pytest.raises(ScheduleError, match=words) as caught:
        read(tmp_path, "-a.env")
    assert str(tmp_path / "a.env") in str(caught.value)
    assert "hunter2" not in str(caught.value)


def test_several_files_patterns_and_optional_ones(tmp_path):
    for name, text in {"2.env": "A=2\nB=2", "1.env": "A=1\nC=1", ".hidden.env": "D=1", "last": "B=3"}.items():
        (tmp_path / name).write_text(text)
    os.mkfifo(tmp_path / "pipe")
    assert read(tmp_path, "-absent", f"{tmp_path}/*.env", "-none/*.env", "last") == {
        "A": "2",
        "B": "3",
        "C": "1",
    }
    for pattern, words in {
        "absent": "No such file",
        "*.no": "No file matches",
        ".": "directory",
        "pipe": "a pipe",
    }.items():
        with pytest.raises(ScheduleError, match=words):
            read(tmp_path, pattern)


@pytest.mark.parametrize("value", ["", "-", [], [7], "a\nb", ["a"] * 21, {"a": "b"}])
def test_a_bad_path_is_refused(value):
    with pytest.raises(ScheduleError, match="Invalid value for env_file"):
        Schedule("a", every="1h", command="true", env_file=value)


def test_it_needs_a_command():
    with pytest.raises(ScheduleError, match="env_file is given with no command"):
        Schedule("a", every="1h", env_file="a.env")


@pytest.mark.parametrize(
    ("values", "text", "shown"),
    [
        (["sesame", "pin4"], "pin4 sesame, spin4 pin44 sesam! pin4", "*** ***, spin4 pin44 sesam! ***"),
        (["abcdefgh", "efghijkl"], "<abcdefghijkl> <abcdefghij>", "<***> <***ij>"),
        (["secret", "secret-and-more"], "secret-and-less secret-and-more secret", "***-and-less *** ***"),
        (["ababab"], "abababab.", "***."),
        (["one\ntwo\n3"], "[one\ntwo\n3] [one\r\ntwo\r\n3] [one\\ntwo\\n3]", "[***] [***] [***]"),
        (["pässwörd"], "pässwörd p%C3%A4ssw%C3%B6rd", "*** ***"),
        (["a-long-secret"], "killed at a-long-sec", "killed at ***"),
        (["a-long-secret"], "ends in a", "ends in a"),
    ],
)
def test_output_is_masked_alike_wherever_the_reads_cut_it(values, text, shown):
    data = text.encode()
    cuts = [[data[:at], data[at:]] for at in range(len(data))] + [[bytes([byte]) for byte in data]]
    for pieces in cuts:
        stream = MaskedStream()
        assert (
            b"".join(stream.add(each, frozenset(values)) for each in pieces) + stream.end()
        ).decode() == shown, pieces


LEAKY = r"""
import os, sys, time
token, key = os.environ["WORD"], os.environ["LINES"]
print(os.environ["A"], os.environ["B"], os.environ["JOBS_ATTEMPT"], len(token), "so far", token[:9], end="", flush=True)
while not os.path.exists("go"):
    time.sleep(0.01)
print(token[9:], key, open("a.env").read(), file=sys.stderr, flush=True)
print(token * 30_000)
sys.exit(127)
"""


@at_both
@pytest.mark.single_server("it monitors one server")
def test_no_value_reaches_redis_or_a_ping(jobs, worker, redis, webhook, tmp_path):
    secrets = ["quince-marmalade", "first-row-of-it", "second-row-of-it", "yak-butter-tea", "/private-tools"]
    (tmp_path / "a.env").write_text(
        "A=file\nWORD=yak-butter-tea\nWORD=quince-marmalade\nLINES='first-row-of-it\nsecond-row-of-it'\n"
        "PATH=/private-tools\nJOBS_ATTEMPT=9\n"
    )
    fields = {"env": {"A": "env", "B": "env"}, "env_file": "a.env", "cwd": tmp_path, "ping_url": webhook.url}
    with monitored(redis) as commands:
        process = worker("--show-output")
        jobs.upsert_schedule(
            "a", every="1h", paused=True, attempts=1, command=[sys.executable, "-c", LEAKY], **fields
        )
        run = jobs.trigger("a")
        wait_for(lambda: "so far " in jobs.logs(run.id))
        assert jobs.logs(run.id) == "file env 1 16 so far "
        (tmp_path / "go").touch()
        run = wait_for_state(jobs, run, "failed")
        wait_for(lambda: len(webhook.received) == 2)
        process.wait_for_output("PATH was")
    output = jobs.logs(run.id)
    assert output.startswith("file env 1 16 so far *** *** A=file\nWORD=***\n")
    assert "bytes left out" in output
    assert run.attempts[0].error.endswith("PATH was ***")
    places = [everything_in(redis), "\n".join(commands), repr(webhook.received), process.output]
    assert all("PATH was ***" in place for place in places)
    pieces = {secret[at : at + 7] for secret in secrets for at in range(len(secret) - 6)}
    assert [piece for piece in pieces for place in places if piece in place] == []


def test_the_file_is_read_at_each_attempt(rig, jobs, tmp_path, capfd):
    path = tmp_path / "a.env"
    jobs.upsert_schedule("a", at=rig.now, command='echo "$A $B"', env_file=path, backoff="1m")
    [run] = run_until(jobs, rig.now)
    assert (
        run.attempts[0].error
        == f'env_file "{path}": Cannot read it: No such file or directory. Check the path.'
    )
    path.write_text("A=here\nB=and-hidden")
    assert run_until(jobs, run.retry_at)[0].state == "succeeded"
    assert capfd.readouterr().out == "here ***\n"


def test_a_reference_in_env_gets_a_warning_that_points_to_env_file(cli, tmp_path):
    (tmp_path / "jobs.toml").write_text(
        '[schedules.a]\nevery = "1h"\ncommand = "true"\nenv = { A = "${B}", P = "/opt:$PATH", H = "$2b$12$ABC" }'
    )
    result = cli("sync", "--check", "jobs.toml")
    assert result.returncode == 0
    assert 'the $ in "A" of "a", "P" of "a" reaches the command as it is' in result.stderr
    result = cli(
        "upsert",
        "a",
        "--every=1h",
        "--command=true",
        "--env=A=${B}",
        "--env-file=a",
        "--env-file",
        "-b",
        "--json",
    )
    assert "use env_file" in result.stderr
    assert json.loads(result.stdout)["env_file"] == ["a", "-b"]
