"""Debian's cron and BusyBox's crond run a crontab and its wrapped copy, from folders of the test's own."""

import os
import shutil
import subprocess

import pytest

from support.waiting import wait_for

pytestmark = pytest.mark.slow

# In its own mount namespace cron sees only our files, and none of the host's crontabs or pid files.
PRIVATELY = """
set -e
mount --bind "$0/etc" /etc
mount -t tmpfs none /run
mount -t tmpfs none /var/spool
exec "$@"
"""
FOR_EVERY_CRON = [
    """echo "it's" '$HOME' | tr a-z A-Z > OUT/quotes  # a note""",
    'test -n "$HOME" && cd OUT && echo a; echo b >> OUT/list',
]
FOR_DEBIAN = [
    r"cat > OUT/input%one 'a'%two\%",
    r"printf '\%s|' 100\% 'a\\b' \\\\ {a,b} $WHO > OUT/escapes",
]


@pytest.fixture
def start_privately(processes, tmp_path, write):
    if (
        os.geteuid()
        or not shutil.which("unshare")
        or subprocess.run(["unshare", "--mount", "true"]).returncode
    ):
        pytest.skip("a private cron needs root, and a mount namespace")
    write("etc/passwd", f"root:x:0:0::{tmp_path}:/bin/sh\n")
    write("etc/group", "root:x:0:\ncrontab:x:101:\n")
    write(
        "etc/pam.d/cron",
        "".join(f"{kind} required pam_permit.so\n" for kind in ("auth", "account", "session")),
    )
    shutil.copy("/etc/ld.so.cache", tmp_path / "etc")
    return lambda *argv: processes.start("unshare", "--mount", "sh", "-c", PRIVATELY, tmp_path, *argv)


def debian_program(package, path, folder):
    """Unpacked, and not installed."""
    if not (shutil.which("apt-get") and shutil.which("dpkg")):
        pytest.skip("apt-get is not on PATH")
    if subprocess.run(["apt-get", "download", "-qq", package], cwd=folder, capture_output=True).returncode:
        pytest.skip(f"apt-get cannot download {package}")
    subprocess.run(["dpkg", "-x", *folder.glob(f"{package}_*.deb"), folder / package], check=True)
    return next((folder / package).glob(path))


def crontab_of(commands, folder, user=""):
    folder.mkdir()
    return "".join(f"* * * * * {user} {command.replace('OUT', str(folder))}\n" for command in commands)


def check_alike(jobs, tmp_path, count):
    def written(name):
        return {path.name: set(path.read_text().splitlines()) for path in (tmp_path / name).iterdir()}

    def succeeded():
        return sum("succeeded" in [run.state for run in jobs.runs(each.id)] for each in jobs.get_schedules())

    wait_for(lambda: succeeded() == count, "cron's next minute", timeout=130)
    wait_for(
        lambda: len(written("plain")) == count and written("plain") == written("wrapped"), "the same files"
    )
    return written("wrapped")


def test_debian_s_cron_runs_a_wrapped_line_as_it_ran_the_plain_one(
    cli, jobs, write, start_privately, tmp_path
):
    cron = debian_program("cron", "usr/sbin/cron", tmp_path)
    commands, settings = FOR_EVERY_CRON + FOR_DEBIAN, 'MAILTO=""\nSHELL=/bin/bash\nWHO=ann\n'
    write("etc/cron.d/plain", settings + crontab_of(commands, tmp_path / "plain", "root")).chmod(0o644)
    path = write("etc/cron.d/wrapped", settings + crontab_of(commands, tmp_path / "wrapped", "root"))
    path.write_text(cli("import", path, "--wrap", "--shared", "--tz", "UTC").stdout)
    path.chmod(0o644)

    start_privately(cron, "-f", "-L", "0")
    written = check_alike(jobs, tmp_path, len(commands))
    assert written["input"] == {"one 'a'", "two%"}
    assert written["escapes"] == {r"100%|a\b|\|a|b|ann|"}


def test_busybox_s_crond_does_too(cli, jobs, write, start_privately, tmp_path):
    busybox = debian_program("busybox-static", "**/bin/busybox", tmp_path)
    wrapped = cli(
        "import",
        "-",
        "--wrap",
        "--shared",
        "--tz",
        "UTC",
        input=crontab_of(FOR_EVERY_CRON, tmp_path / "wrapped"),
    )
    path = write("crontabs/root", crontab_of(FOR_EVERY_CRON, tmp_path / "plain") + wrapped.stdout)

    start_privately(busybox, "crond", "-f", "-L", tmp_path / "log", "-c", path.parent)
    assert check_alike(jobs, tmp_path, 2)["quotes"] == {"IT'S $HOME"}
