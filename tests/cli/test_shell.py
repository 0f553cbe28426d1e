import shutil

import pytest

SESSION = """
eval "$(jobtick shell-init)"
jobs upsert orphan-files --cron "30 3 * * *"
sleep 60 &
echo "own job $!"
jobs -l
kill $!
"""


@pytest.mark.long
@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_jobs_reaches_the_program_and_the_builtin(processes, program_env, jobs, shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    process = processes.start(shell, "-c", SESSION, env=program_env)
    assert process.wait() == 0
    assert jobs.get_schedule("orphan-files").cron == "30 3 * * *"
    pid, listing = process.output.split("own job ")[1].split("\n", 1)
    assert pid in listing
    assert "sleep 60" in listing


def test_bash_completes_subcommands(processes):
    script = """
    eval "$(jobtick shell-init)"; complete -p jobs
    COMP_WORDS=(jobs ups); COMP_CWORD=1; _jobs_completion; echo "${COMPREPLY[@]}"
    """
    process = processes.start("bash", "-c", script)
    process.wait()
    assert process.output.splitlines() == ["complete -o nosort -F _jobs_completion jobs", "upsert"]
