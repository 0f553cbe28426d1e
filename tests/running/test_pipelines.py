"""A failure anywhere in a pipeline is a failure, and a stage that only met a closed pipe is none."""

import random
import subprocess

import pytest

from jobtick.testing import drain
from jobtick_workers.executor import shell
from jobtick_workers.executor.shell import shell_command
from support.kinds import at_both
from support.waiting import wait_for_state


def run(line, argv=None):
    done = subprocess.run(argv or shell_command(line), capture_output=True, text=True, timeout=60, input="")
    return done.returncode, done.stdout


@at_both
def test_a_dump_that_fails_fails_its_run(jobs, worker):
    worker()
    jobs.upsert_schedule(
        "a", cron="@yearly", attempts=1, command="sh -c 'exit 3' | gzip > shop.gz && echo kept"
    )
    failed = wait_for_state(jobs, jobs.trigger("a"), "failed")
    assert (failed.attempts[0].exit_code, jobs.logs(failed.id)) == (3, "")


@pytest.mark.parametrize(
    ("line", "status", "output"),
    [
        ("false | cat", 1, ""),
        ("false | cat || echo noticed", 0, "noticed\n"),
        ("set +o pipefail; false | cat", 0, ""),
        ("yes | head -1", 0, "y\n"),
        ("yes | head -1 && echo next", 0, "y\nnext\n"),
        ("yes | grep -q y || echo started twice", 0, ""),
        ("set -e; word=$(yes | tr y n | head -1); echo $word", 0, "n\n"),
        ("while echo y; do :; done | head -1", 0, "y\n"),
        ("false | yes | head -1", 1, "y\n"),
        ("yes | head -1; exit 141", 141, "y\n"),
        ("sh -c 'kill -PIPE $$' | cat >/dev/null", 141, ""),  # some other pipe of its own has closed
        ("set -e; { false; echo on; } | cat", 1, ""),
        ("(exit 7); echo $? | cat", 0, "7\n"),
        (r'echo "a\tb" {1,2} $0', 0, "a\tb {1,2} /bin/sh\n"),
        ("echo 'never closed | cat", 2, ""),
    ],
)
def test_how_a_line_ends(line, status, output):
    assert run(line) == (status, output)


# In each, @ stands for a pipeline. Every other `|` is no pipe, or one that cannot fail.
SETTINGS = [
    "@",
    "@ && echo 'a | b'",
    "! @ || echo not\\|so",
    "{ @; } | cat",
    "(@) 2>&1 | cat",
    "{ (@) } |\n  cat",
    'X="$(@)" && echo "$X|${NONE:-a|b}" "it\'s"',
    "if @; then echo then | cat; else echo else; fi | cat",
    "for each in 1 do done; do @ || echo failed; done | cat",
    "until @; do echo failed; break; done",
    "case b in a|b) @;; (c|d) echo esac | cat;; esac | cat",
    "case a in\n  a) @\nesac",
    "f() { @; }; f | cat",
    "echo $((1 | 2)) a#b >|/dev/stdout && @ # not | a pipe\n:",
    "cat <<'END' | cat && @\nit's | text\nEND\n:",
    "cat <<-END | cat\n\t| text\n\tEND\n@",
    "A=1 \\\n  env >/dev/null | cat && @",
]


@pytest.mark.long
def test_in_any_setting_a_closed_pipe_changes_nothing_and_a_failure_counts():
    chance = random.Random(7)
    lines = [*SETTINGS, 'X=`@` && echo "$X"']
    for _ in range(40):
        outer, inner = (
            chance.choice([each for each in SETTINGS if "<<'" not in each]),
            chance.choice(SETTINGS),
        )
        lines.append(outer.replace("@", f"{{ {inner}\n}}"))
    for line in lines:
        for pipeline, alone in (("yes | head -1", "echo y"), ("false | cat", "false")):
            plain = [*shell._shell_with_pipefail(), "-o", "pipefail", "-c", line.replace("@", alone)]
            expected = run(None, plain)
            assert expected[0] in (0, 1), line
            assert run(line.replace("@", pipeline)) == expected, line


def test_with_no_shell_that_has_pipefail_a_pipeline_is_refused(jobs, monkeypatch):
    monkeypatch.setattr(shell, "_shell_with_pipefail", lambda: None)
    for id, line in (("plain", "echo 'a|b'"), ("piped", "true | true")):
        jobs.upsert_schedule(id, cron="@yearly", attempts=1, command=line)
        jobs.trigger(id)
    plain, piped = drain(jobs)
    assert (plain.state, piped.state) == ("succeeded", "failed")
    assert "Install bash" in piped.attempts[0].error
